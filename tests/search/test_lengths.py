import math

import pytest
import torch
from helpers import cpu, lively_decoder, pack, vocabulary_of
from hypothesis import given, settings
from hypothesis import strategies as st

from cutline.models.beams import Stepper
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding
from cutline.search.rules import Rules
from cutline.text.subwords import Subwords
from cutline.text.words import END, START


def pieces(*texts):
    tokenizer = Subwords.trained(texts, 1)
    tokenizer.max_tokens = 19
    return tokenizer


# In the second, words take several tokens. In the first, "'s" is a token but no word of its own.
TOKENIZERS = [vocabulary_of("cat dog 's ran", 19), pieces("a b", "ab")]


class Reciter(Stepper):
    """Says its text, in which no token comes twice. `stops` are its chances of a full stop after some words."""

    def __init__(self, tokenizer, text, stops):
        ids, chances = [START, *tokenizer.ids(text), END], torch.full((len(tokenizer),) * 2, 1e-9)
        chances[ids[:-1], ids[1:]] = 1
        for word, chance in stops.items():
            chances[tokenizer.ids(word)[-1], ids[-2]] = chance
        self.logits = chances.log()

    def prepare(self, features):
        return [], []

    def step(self, tokens, memory, state, attend=False):
        return self.logits[tokens], state, None


@pytest.mark.parametrize(
    ("text", "count"),
    [("A man's well-fed dog - running .", 5), ("两只狗。", 3), ("3 cats 在 x光", 5), ("कुत्ता दौड़ता है।", 3)],
)
def test_words_are_counted_as_a_reader_counts_them(text, count):
    tokenizer = pieces(text)
    assert Rules(tokenizer).words(tokenizer.ids(text)) == count


@settings(max_examples=25)
@given(st.sampled_from(TOKENIZERS), st.integers(0, 99), st.integers(0, 4), st.integers(0, 2), st.booleans())
def test_captions_keep_to_the_limits_with_the_models_own_probabilities(tokenizer, seed, least, spare, sample):
    decoder, features = lively_decoder("transformer", len(tokenizer), seed), torch.randn(3, 5, 8)
    most = max(1, least + spare)
    decoding = Decoding(min_words=least, max_words=most, sample=sample, candidates=3)
    searcher = Searcher(decoder, tokenizer, cpu())
    found = searcher._within(most, searcher.search(features, decoding, "012"), features, decoding)
    for row, (result, hypotheses) in enumerate(zip(searcher(features, decoding, "012", grid=2), found, strict=True)):
        assert len(result.attention) == len(result.words)
        for caption, hypothesis in zip(result.candidates, hypotheses, strict=True):
            assert least * hypothesis.finished <= len(caption.text.split()) <= most
            packed = pack([[hypothesis.tokens + [END] * hypothesis.finished]])
            logits, _ = decoder(packed, *decoder.prepare(features[row, None]))
            each = logits.log_softmax(1).gather(1, packed.targets[:, None])
            assert caption.log_probability == pytest.approx(each.sum().item(), abs=1e-3)
            assert caption.confidence == pytest.approx(math.exp(each.mean().item()), abs=1e-3)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"max_words": 8}, "Two dogs run on grass near the lake."),
        ({"max_words": 7}, "Two dogs run on grass."),
        ({"max_words": 4}, "Two dogs run."),
        ({"min_words": 4, "max_words": 4}, "Two dogs run on."),
    ],
)
def test_a_long_caption_ends_where_the_model_nearly_ended_it(limits, expected):
    tokenizer = pieces(text := "Two dogs run on grass near the lake.")
    searcher = Searcher(Reciter(tokenizer, text, {"dogs": 0.01, "run": 0.1, "grass": 0.1}), tokenizer, cpu())
    assert searcher(torch.zeros(1), Decoding(beam_size=1, **limits))[0].text == expected
