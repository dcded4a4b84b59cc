import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, PTBTokenizer

from cutline.text.language import is_english
from cutline.text.treebank import detokenize, tokenize
from cutline.text.vocabulary import VocabSettings, build_tokenizer
from cutline.text.words import END, UNKNOWN

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
AWKWARD = [
    "A man's dog isn't on Main St. at 3:30 p.m., it's here.",
    'The "big" (red) bus -- no, a t-shirt... costs $3.50!',
    "Two kids' toys; black/white cats & dogs cannot play",
    "A b&w sign reads AT&T, 1,000 or 50% off?!",
    "He's gonna rock 'n' roll at 5 o'clock in the U.S.",
    "A café’s “naïve” sign with the letter K.",
    "A dog.A cat,and a 2-year-old #1 fan",
]


def by_java(captions):
    tokenized = PTBTokenizer().tokenize({number: [{"caption": text}] for number, text in enumerate(captions)})
    return [tokenized[number][0].split() for number in range(len(captions))]


@needs_java
def test_awkward_english_is_split_as_by_the_java_tokenizer():
    assert [*map(tokenize, AWKWARD)] == by_java(AWKWARD)


@needs_java
def test_real_references_are_split_as_by_the_java_tokenizer(real_data):
    annotations = json.loads((real_data / "scored/references.json").read_bytes())["annotations"]
    captions = [" ".join(item["caption"].split()) for item in annotations]
    assert [*map(tokenize, captions)] == by_java(captions)


@given(st.lists(st.sampled_from(["A", "dog's", "isn't", "red,", "t-shirt", "12", "we're", "it;"]), min_size=1))
def test_plain_english_is_split_as_by_nltk(words):
    text = " ".join([*words, "end."])
    assert tokenize(text) == [t.lower() for t in NLTKWordTokenizer().tokenize(text) if t not in PUNCTUATIONS]
    assert tokenize(detokenize(tokenize(text))) == tokenize(text)


@pytest.mark.parametrize(
    ("text", "tokens", "again"),
    [
        ("一只狗在跑。", "一 只 狗 在 跑", "一只狗在跑"),
        ("طِفْلَة صغيرة، تلعب؟", "طِفْلَة صغيرة تلعب", "طِفْلَة صغيرة تلعب"),
        ("कुत्ता दौड़ रहा है।", "कुत्ता दौड़ रहा है", "कुत्ता दौड़ रहा है"),
        ("Ein gro\u00dfer Ba\u0308r.", "ein großer bär", "ein großer bär"),
        ("หมาวิ่ง", "ห ม า วิ่ ง", "หมาวิ่ง"),
        ("A man's (old) hat.", "a man 's -lrb- old -rrb- hat", "a man's (old) hat"),
    ],
)
def test_marks_survive_and_unspaced_scripts_are_split(text, tokens, again):
    assert tokenize(text) == tokens.split()
    assert detokenize(tokens.split()) == again


@given(st.text())
def test_any_text_gives_tokens_without_spaces(text):
    assert all(token and token.split() == [token] and "|" not in token for token in tokenize(text))


def test_english_is_told_from_other_languages():
    assert is_english(["a dog runs", "a café on the corner with many tables"])
    assert not any(is_english([text]) for text in ("Ein Hund und eine Katze", "un chien dans la rue", "一只狗"))


def test_rare_words_are_unknown_and_cut_captions_do_not_end():
    vocabulary, statistics = build_tokenizer(
        ["a dog"] * 3 + ["a cat a a"], VocabSettings(min_count=2, coverage=0, max_words=3)
    )
    assert vocabulary.encode("A cat.") == [4, UNKNOWN, END]
    assert vocabulary.encode("a dog a dog") == [4, 5, 4]
    assert vocabulary.decode([4, UNKNOWN, 5, END]) == "a dog"
    assert (statistics["captions_cut"], statistics["coverage"]) == (1, 0.9)


def test_a_small_set_keeps_its_rare_words_and_an_old_vocabulary_its_ids():
    settings = VocabSettings(min_count=5, coverage=0.95, max_words=9)
    old, _ = build_tokenizer(["a dog", "a cat"], settings)
    new, _ = build_tokenizer(["a bird"], settings, old)
    assert new.entries[4:] == ["a", "cat", "dog", "bird"]
