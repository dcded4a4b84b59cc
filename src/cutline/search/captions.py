"""The one way from features to captions, for the stages, validation, the command line, Python and the web page."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import exp

import numpy as np
import torch
from torch import Tensor

from cutline.errors import CutlineError
from cutline.kernels.machine import Machine
from cutline.models.beams import Stepper
from cutline.models.clip import Clip
from cutline.photos.pixels import Photo
from cutline.search.beam import Hypothesis, beam_search, ranked
from cutline.search.decoding import Decoding
from cutline.search.maps import token_maps
from cutline.search.rules import Rules
from cutline.search.sampling import Sampler, sample
from cutline.search.sentences import trim_to_last_sentence
from cutline.search.shorten import shorten
from cutline.text.tokenizer import Tokenizer

MOST_BYTES = 4_000_000_000  # Of the beams that are searched at once.


@dataclass(frozen=True)
class Caption:
    text: str
    words: list[str]
    log_probability: float
    attention: np.ndarray | None = field(default=None, repr=False, compare=False)  # (words, grid, grid).
    candidates: list["Caption"] = field(default_factory=list, repr=False)  # Best first, starting with this one.
    confidence: float = 0.0  # From 0 to 1: the geometric mean of the probabilities of its tokens.
    # (words,): the share of attention that went to the pooled vector, beside the grid. None where there is none.
    pooled: np.ndarray | None = field(default=None, repr=False, compare=False)
    # Generation reached the token limit. The text ends at its last complete sentence, if it has one.
    truncated: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Searcher:
    decoder: Stepper
    tokenizer: Tokenizer
    machine: Machine

    def __call__(
        self,
        features: Tensor,
        decoding: Decoding,
        hashes: Sequence[str] = (),
        photos: Sequence[Photo] = (),
        grid: int | None = None,
    ) -> list[Caption]:
        """Sampling needs the photos' content `hashes`, and re-ranking the `photos`. With a `grid`, words get maps."""
        size = self.most_photos(decoding)
        found = [
            hypotheses
            for start in range(0, len(features), size)
            for hypotheses in self.search(features[start : start + size], decoding, hashes[start : start + size])
        ]
        if decoding.rerank:
            found = self._reranked(found, photos)
        if decoding.max_words:
            found = self._within(decoding.max_words, found, features, decoding)
        captions = [self._build_caption(hypotheses[: decoding.candidates]) for hypotheses in found]
        if grid:
            best = [self._get_output_tokens(hypotheses[0]) for hypotheses in found]
            for row, maps in enumerate(token_maps(self.decoder, features, best, self.tokenizer.specials)):
                ends = np.cumsum([count for _, count in self.tokenizer.words(best[row])], dtype=int)
                means = np.array([part.mean(0) for part in np.split(maps, ends)[:-1]]).reshape(-1, maps.shape[1])
                cells, pooled = means[:, : grid**2], means[:, -1] if maps.shape[1] > grid**2 else None
                attention = (cells / cells.sum(1, keepdims=True)).reshape(-1, grid, grid)
                captions[row] = replace(captions[row], attention=attention, pooled=pooled)
        return captions

    def asking(self, question: str) -> "Searcher":
        tokenizer = self.tokenizer.asking(question)
        return Searcher(self.decoder.asking(tokenizer.prompt), tokenizer, self.machine)

    def check(self, decoding: Decoding) -> None:
        """Refuse what this model cannot do."""
        self.most_photos(decoding)
        if decoding.min_words > (most := self.tokenizer.max_tokens):
            raise CutlineError(f"this model writes at most {most} tokens, so min_words cannot be {decoding.min_words}.")

    def most_photos(self, decoding: Decoding) -> int:
        """How many photos' beams fit in `MOST_BYTES`."""
        beams = decoding.candidates if decoding.sample else decoding.beam_size
        fit = MOST_BYTES // (self.decoder.beam_bytes(self.tokenizer.max_tokens) + 16 * len(self.tokenizer))
        if beams > fit:
            raise CutlineError(f"{beams:,} beams of this model would take over 4 GB. Ask for at most {fit:,}.")
        return fit // beams

    def search(self, features: Tensor, decoding: Decoding, hashes: Sequence[str] = ()) -> list[list[Hypothesis]]:
        """Each image's captions, best first. With the seed, a photo's content hash fixes what is sampled for it."""
        rules, steps = Rules(self.tokenizer, decoding.block_ngrams, decoding.min_words), self.tokenizer.max_tokens
        if not decoding.sample:
            return beam_search(self.decoder, features, rules, decoding.beam_size, steps, decoding.length_exponent)
        generators = (np.random.default_rng([decoding.seed, int(content, 16)]) for content in hashes)
        noise = torch.from_numpy(np.stack([rng.random((decoding.candidates, steps), np.float32) for rng in generators]))
        sampler = Sampler(rules, decoding.temperature, decoding.top_k, decoding.top_p)
        with torch.inference_mode():
            drawn = sample(self.decoder, *self.decoder.prepare(features), sampler, noise.to(features.device))
        return [ranked(hypotheses, decoding.length_exponent) for hypotheses in drawn]

    def _get_output_tokens(self, hypothesis: Hypothesis) -> list[int]:
        return hypothesis.tokens if hypothesis.finished else trim_to_last_sentence(hypothesis.tokens, self.tokenizer)

    def _build_caption(self, hypotheses: Sequence[Hypothesis]) -> Caption:
        """The caption of the first hypothesis, with all `hypotheses` as its candidates."""
        candidates: list[Caption] = []
        for hypothesis in hypotheses:
            tokens = self._get_output_tokens(hypothesis)
            text = self.tokenizer.decode(tokens)
            if tokens != hypothesis.tokens and any(candidate.text == text for candidate in candidates):
                continue  # It differed from an earlier candidate only in the trimmed tokens.
            words = [word for word, _ in self.tokenizer.words(tokens)]
            confidence = exp(hypothesis.score(1)) if words else 0.0
            truncated = not hypothesis.finished
            candidates.append(
                Caption(text, words, hypothesis.log_probability, confidence=confidence, truncated=truncated)
            )
        return replace(candidates[0], candidates=candidates)

    def _within(
        self, max_words: int, found: list[list[Hypothesis]], features: Tensor, decoding: Decoding
    ) -> list[list[Hypothesis]]:
        """Each image's candidates: first the whole captions that fit, and then the others, shortened."""
        rules, size = Rules(self.tokenizer, min_words=decoding.min_words), self.machine.search_batch

        def too_long(hypothesis: Hypothesis) -> bool:
            return rules.words(hypothesis.tokens) > max_words

        kept = [sorted(group, key=lambda h: too_long(h) or not h.finished)[: decoding.candidates] for group in found]
        long = [(row, place) for row, group in enumerate(kept) for place, h in enumerate(group) if too_long(h)]
        for part in (long[start : start + size] for start in range(0, len(long), size)):
            captions = [kept[row][place].tokens for row, place in part]
            shortened = shorten(self.decoder, features[[row for row, _ in part]], captions, rules, max_words)
            for (row, place), hypothesis in zip(part, shortened, strict=True):
                kept[row][place] = hypothesis
        return [[h for n, h in enumerate(group) if h.tokens not in (g.tokens for g in group[:n])] for group in kept]

    def _reranked(self, found: list[list[Hypothesis]], photos: Sequence[Photo]) -> list[list[Hypothesis]]:
        """In the order in which CLIP finds them to fit their photo."""
        clip, reranked = Clip(self.machine), []
        texts = clip.texts([self.tokenizer.decode(h.tokens) for group in found for h in group])
        for group, vectors, photo in zip(found, texts.split([*map(len, found)]), clip.photos(photos), strict=True):
            fits = zip(group, (vectors @ photo).tolist(), strict=True)
            reranked.append([h for h, _ in sorted(fits, key=lambda fit: (not fit[0].finished, -fit[1]))])
        return reranked
