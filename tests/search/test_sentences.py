"""Captions that reach the token limit."""

import pytest
import torch
from helpers import cpu, vocabulary_of
from hypothesis import given
from hypothesis import strategies as st

from cutline.models.beams import Stepper
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding
from cutline.search.sentences import trim_to_last_sentence
from cutline.text.subwords import Subwords
from cutline.text.words import END


class ScriptedDecoder(Stepper):
    """Generates `tokens` and then the end token. Its state is the step index."""

    attends = True

    def __init__(self, tokens, vocabulary_size):
        self.logits = 20.0 * torch.eye(vocabulary_size)[[*tokens, END]]
        self.logits[:-1, END] = -torch.inf

    def prepare(self, features):
        return [], [torch.zeros(len(features), dtype=torch.long)]

    def step(self, tokens, memory, state, attend=False):
        return self.logits[state[0].view_as(tokens)], [state[0] + 1], torch.ones(*tokens.shape, 4)


@pytest.mark.parametrize(
    ("expected", "remainder"),
    [
        ("A gate. Is it open? Yes!", " A path, which leads to the"),
        ("A gate. It is open.", ""),
        ("A path, which leads to the", ""),
        ("A church.", " It is on St. Mary Ave. in the U.S. and"),
        ("The toy is the dog's.", " It costs $3.50 or $4."),
        ("It was built in 1999.", " See example.com or... the"),
        ("It shows: 1. A dog.", " 2. A"),
        ('A sign reads "Stop."', ' Another reads "Go. Do not'),
        ('A 12" record. It is black.', " It (a single. Or"),
        ("两只狗在跑。", "它们在草"),
        ("कुत्ता दौड़ता है।", " वह"),
    ],
)
def test_text_is_trimmed_to_its_last_complete_sentence(expected, remainder):
    tokenizer = Subwords.trained([expected + remainder], 1)
    assert tokenizer.decode(trim_to_last_sentence(tokenizer.ids(expected + remainder), tokenizer)) == expected


def test_a_word_vocabulary_has_no_sentences():
    assert trim_to_last_sentence([4, 5, 6], vocabulary_of("a dog. runs")) == [4, 5, 6]


@given(st.integers(1, 14), st.sampled_from([{"beam_size": 1}, {"beam_size": 3}, {"sample": True}]))
def test_any_token_limit_gives_complete_sentences_with_matching_words_and_maps(max_tokens, options):
    sentences = ["Two dogs run.", " One is wet!", " Both look happy."]
    tokenizer = Subwords.trained(["".join(sentences)], 1)
    tokens, tokenizer.max_tokens = tokenizer.ids("".join(sentences)), max_tokens
    assert len(tokens) == 12
    searcher = Searcher(ScriptedDecoder(tokens, len(tokenizer)), tokenizer, cpu())
    (caption,) = searcher(torch.zeros(1), Decoding(candidates=3, **options), ["0"], grid=2)
    assert caption.text == ("".join(sentences[: max_tokens // 4]) or tokenizer.decode(tokens[:max_tokens]))
    assert caption.truncated == (max_tokens <= len(tokens))
    assert caption.words == caption.text.split()
    assert len(caption.attention) == len(caption.words)


def test_samples_that_differ_only_in_trimmed_tokens_are_one_candidate():
    tokenizer = Subwords.trained(["Dogs run. They are wet"], 1)
    tokens = tokenizer.ids("Dogs run. They are wet")
    tokenizer.max_tokens = len(tokens)
    searcher = Searcher(ScriptedDecoder(tokens, len(tokenizer)), tokenizer, cpu())
    (caption,) = searcher(torch.zeros(1), Decoding(sample=True, candidates=3), ["0"])
    assert [candidate.text for candidate in caption.candidates] == ["Dogs run."]
