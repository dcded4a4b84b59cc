import unicodedata

import pytest
import torch
from helpers import tiny_smolvlm
from hypothesis import given
from hypothesis import strategies as st

from cutline.project.recipes import compose
from cutline.search.rules import Rules
from cutline.text.pretrained import Pretrained
from cutline.text.vocabulary import VocabSettings, build_tokenizer, derive_max_words, load_tokenizer

SETTINGS = VocabSettings(kind="auto", min_count=2, coverage=0.5, max_words=300)
TEXTS = [
    "ACME-42: Dr. O'Neill's café, at 9.30!",
    "一个女人在海里，拿着iPhone。",
    "दो कुत्ते बर्फ़ में खेल रहे हैं।",
    "كلبٌ يركض على العشب.",
    "A sign that says <end> and <end_of_utterance> 🙂",
]
captions = st.text(st.characters(exclude_categories=["C"]), max_size=30).map(lambda text: f"A {text}")


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tiny_smolvlm(tmp_path_factory.mktemp("published"))
    return Pretrained((folder / "tokenizer.json").read_text(), 400, "Write a short caption.", max_tokens=200)


def require_as_written(tokenizer, text):
    ids, expected = tokenizer.ids(text), " ".join(unicodedata.normalize("NFC", text).split())
    assert tokenizer.decode(ids) == expected
    assert not {*ids} & {*tokenizer.specials.never, tokenizer.specials.end}
    words = tokenizer.words(ids)
    assert sum(count for _, count in words) == len(ids)
    assert "".join(word for word, _ in words).replace(" ", "") == expected.replace(" ", "")


@given(st.lists(captions, min_size=1, max_size=4))
def test_any_training_caption_comes_back_as_written(pretrained, texts):
    tokenizer, _ = build_tokenizer(texts + TEXTS, SETTINGS, own_data=True)
    for text in texts + TEXTS:
        require_as_written(tokenizer, text)
        require_as_written(pretrained, text)


def test_words_are_split_at_spaces_and_between_chinese_characters(pretrained):
    for tokenizer in (pretrained, build_tokenizer(TEXTS * 2, SETTINGS, own_data=True)[0]):
        assert [word for word, _ in tokenizer.words(tokenizer.ids("ACME-42: at 9.30!"))] == ["ACME-42:", "at", "9.30!"]
        assert [word for word, _ in tokenizer.words(tokenizer.ids("一个女人。"))] == ["一", "个", "女", "人。"]


def test_auto_is_words_for_a_public_set():
    assert build_tokenizer(TEXTS, SETTINGS)[0].kind == "words"


def test_a_saved_tokenizer_is_the_same_and_grows_by_new_characters_only(tmp_path):
    first, _ = build_tokenizer(TEXTS[:1] * 2, SETTINGS, own_data=True)
    assert build_tokenizer(TEXTS[:1] * 2, SETTINGS, own_data=True)[0].fingerprint == first.fingerprint
    first.save(tmp_path / "vocab.json")
    second, _ = build_tokenizer(TEXTS[1:], SETTINGS, load_tokenizer(tmp_path / "vocab.json"))
    assert second.ids(TEXTS[0]) == first.ids(TEXTS[0])
    for text in TEXTS:
        require_as_written(second, text)


@pytest.mark.parametrize(("max_words", "cut"), [(300, 0), (40, 1)])
def test_max_words_counts_words_and_not_pieces(max_words, cut):
    long = " ".join(f"Word{number}," for number in range(200))
    settings = SETTINGS.model_copy(update={"max_words": max_words})
    tokenizer, statistics = build_tokenizer([long, "A dog."], settings, own_data=True)
    assert statistics["captions_cut"] == cut
    assert len(tokenizer.decode(tokenizer.encode(long)).split()) >= min(200, max_words)


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("a red circle.", True),
        ('a sign: "Stop!"', True),
        ("a view of St.", False),
        ('a sign: "Stop.', False),
        ("a", False),
    ],
)
def test_after_an_opening_a_second_sentence_becomes_the_end(pretrained, text, ends):
    tokenizer = pretrained.asking("Write a short caption.", "The image shows")
    capital, small = (tokenizer.ids(word)[0] for word in ("The", "circle"))
    before = torch.zeros(1, 1, len(tokenizer)).log_softmax(-1)
    scores = Rules(tokenizer).apply(before.clone(), torch.tensor([[tokenizer.ids(text)]]))[0, 0]
    assert bool(scores[capital] == -torch.inf) == ends == bool(scores[tokenizer.specials.end] > scores[small])
    assert scores.exp().sum() == pytest.approx(1 - len(tokenizer.specials.never) / len(tokenizer))
    assert tokenizer.decode(tokenizer.ids(text)) == "A" + text[1:]


@pytest.mark.parametrize("kind", ["words", "subwords"])
def test_the_default_length_limit_keeps_the_end_token_of_long_captions(kind):
    captions = [" ".join(f"word{index % 7}" for index in range(length)) for length in range(90, 102)]
    tokenizer, statistics = build_tokenizer(captions, VocabSettings(**compose()["vocab"] | {"kind": kind}))
    assert statistics["captions_cut"] == 0
    assert {tokenizer.encode(caption)[-1] for caption in captions} == {tokenizer.specials.end}


def test_an_outlier_does_not_set_the_length_limit():
    assert (derive_max_words([10] * 5000 + [900]), derive_max_words([5000])) == (40, 1000)
