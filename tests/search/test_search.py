from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from helpers import DECODERS, RULES, cpu, lively_decoder, pack, vocabulary_of
from hypothesis import given, settings
from hypothesis import strategies as st

from cutline.errors import CutlineError
from cutline.models.beams import Stepper
from cutline.search.beam import beam_search
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding
from cutline.search.maps import token_maps
from cutline.search.sampling import Sampler, sample
from cutline.text.words import END, START, UNKNOWN

every_decoder = pytest.mark.parametrize("name", DECODERS)
seeds = given(st.integers(0, 999))


class Bigrams(Stepper):
    """A toy decoder whose next word depends only on the last."""

    def __init__(self, logits):
        self.logits = logits

    def prepare(self, features):
        return [], []

    def step(self, tokens, memory, state, attend=False):
        return self.logits[tokens], state, None


def search(decoder, features, hashes, steps, **options):
    return Searcher(decoder, vocabulary_of("", steps), cpu()).search(features, Decoding(**options), hashes)


def log_probability(decoder, features, targets):
    packed = pack([[targets]])
    logits, _ = decoder(packed, *decoder.prepare(features[None]))
    return logits.log_softmax(1).gather(1, packed.targets[:, None]).sum().item()


@every_decoder
@settings(max_examples=5)
@given(st.integers(0, 999), st.sampled_from([0, 0.7, 2]))
def test_a_beam_wider_than_the_space_is_exhaustive_search(name, seed, exponent):
    decoder, features = lively_decoder(name, 6, seed), torch.randn(1, 5, 8)
    everything = [list(words) for length in (1, 2, 3) for words in product((4, 5), repeat=length)]
    totals = {tuple(words): log_probability(decoder, features[0], [*words, END]) for words in everything}
    everything.sort(key=lambda words: -totals[tuple(words)] / (len(words) + 1) ** exponent)
    found = [h for h in beam_search(decoder, features, RULES, 99, 4, exponent)[0] if h.finished]
    assert [h.tokens for h in found] == everything
    assert [h.log_probability for h in found] == pytest.approx([totals[tuple(words)] for words in everything], abs=1e-4)


@seeds
def test_one_beam_is_greedy(seed):
    logits = torch.randn(9, 9, generator=torch.Generator().manual_seed(seed))
    words = [START]
    while len(words) <= 6 and words[-1] != END:
        words.append(max([END, *range(4, 9)][len(words) == 1 :], key=logits[words[-1]].__getitem__))
    ((best,),) = beam_search(Bigrams(logits), torch.zeros(1), RULES, 1, 6, 0.7)
    assert best.tokens + [END] * best.finished == words[1:]


@every_decoder
@pytest.mark.parametrize("options", [{"beam_size": 1}, {"beam_size": 3}, {"sample": True, "candidates": 3}])
def test_a_photo_alone_gets_the_captions_it_gets_in_a_batch(name, options):
    decoder, features, hashes = (
        lively_decoder(name, 7, seed=3),
        3 * torch.randn(12, 5, 8),
        [f"{n:x}" for n in range(12)],
    )
    together = search(decoder, features, hashes, 12, **options)
    alone = [search(decoder, features[n, None], [hashes[n]], 12, **options)[0] for n in range(12)]
    assert [[h.tokens for h in group] for group in together] == [[h.tokens for h in group] for group in alone]
    for row, (best, *_) in enumerate(together):
        expected = log_probability(decoder, features[row], best.tokens + [END] * best.finished)
        assert best.log_probability == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"sample": True, "temperature": 0.1}])
def test_a_looping_model_gives_no_special_token_and_can_be_blocked(options):
    logits = torch.zeros(9, 9)
    logits[:, :4], logits[:, END], logits[:, 4] = 9, -50, 5
    (looping, *_), (blocked, *_) = (
        search(Bigrams(logits), torch.zeros(1), ["0"], 8, **options, block_ngrams=n)[0] for n in (0, 2)
    )
    assert (looping.tokens, looping.finished) == ([4] * 8, False)
    assert len(set(zip(blocked.tokens, blocked.tokens[1:], strict=False))) == 7
    assert min(blocked.tokens) > UNKNOWN


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (
            Sampler(
                RULES,
            ),
            [0.5, 0.3, 0.2],
        ),
        (Sampler(RULES, top_k=2), [0.625, 0.375, 0]),
        (Sampler(RULES, top_p=0.45), [1, 0, 0]),
        (Sampler(RULES, top_p=0.7), [0.625, 0.375, 0]),
        (Sampler(RULES, temperature=0.5), [25 / 38, 9 / 38, 4 / 38]),
    ],
)
def test_samples_follow_their_distribution(sampler, expected):
    logits = torch.tensor([1, 1, 1, 1, 0.5, 0.3, 0.2]).log().expand(7, 7)
    (drawn,) = sample(Bigrams(logits), [], [], sampler, (torch.arange(1000).view(1, -1, 1) + 0.5) / 1000)
    counts = Counter(h.tokens[0] for h in drawn)
    assert [counts[word] / 1000 for word in (4, 5, 6)] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    "sampler",
    [
        Sampler(
            RULES,
        ),
        Sampler(RULES, 0.5, 3),
        Sampler(RULES, 2, 99),
        Sampler(RULES, 1, 1),
    ],
)
def test_samples_are_scored_under_the_distribution_that_drew_them(sampler):
    torch.manual_seed(0)
    logits = torch.randn(8, 8)
    (drawn,) = sample(Bigrams(logits), [], [], sampler, torch.rand(1, 20_000, 2))
    for targets, count in Counter((*h.tokens, *[END] * h.finished) for h in drawn).items():
        chance = sampler.log_chance(logits[[START, targets[0]]], torch.tensor(targets), torch.arange(2)).sum().exp()
        assert count / 20_000 == pytest.approx(chance.item(), abs=0.01)


def test_the_seed_fixes_the_samples():
    decoder, features = lively_decoder("lstm"), torch.randn(4, 5, 8)
    a, b, c = (search(decoder, features, "0123", 9, sample=True, seed=seed) for seed in (1, 1, 2))
    assert a == b != c


@every_decoder
def test_each_word_gets_its_own_map_alone_or_in_a_batch(name):
    decoder, features, captions = lively_decoder(name), torch.randn(2, 5, 8), [[4, 5, 6], [7]]
    together = token_maps(decoder, features, captions, RULES.tokenizer.specials)
    assert [maps.shape for maps in together] == [(3, 5), (1, 5)]
    np.testing.assert_allclose(together[0].sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(
        token_maps(decoder, features[1:], captions[1:], RULES.tokenizer.specials)[0], together[1], atol=1e-4
    )


def test_wide_beams_are_searched_a_few_photos_at_a_time_or_refused(monkeypatch):
    decoder, features = lively_decoder("transformer"), torch.randn(7, 5, 8)
    searcher, decoding = Searcher(decoder, vocabulary_of("a b c d e f g h"), cpu()), Decoding(beam_size=20)
    expected, sizes, begin = searcher(features, decoding), [], decoder.begin
    monkeypatch.setattr("cutline.search.captions.MOST_BYTES", 65 * (decoder.beam_bytes(12) + 16 * 12))
    monkeypatch.setattr(decoder, "begin", lambda part, *rest: sizes.append(len(part)) or begin(part, *rest))
    assert [caption.text for caption in searcher(features, decoding)] == [caption.text for caption in expected]
    assert sizes == [3, 3, 1]
    with pytest.raises(CutlineError, match="Ask for at most 65"):
        searcher(features, Decoding(beam_size=1000))
