"""Truncated and empty captions in `caption`, `evaluate` and `Captioner`."""

import json

import pytest
from helpers import ROOT, picture, save_pictures

from cutline import Captioner, CutlineError
from cutline.files import read_json
from cutline.search.beam import Hypothesis
from cutline.search.captions import Searcher

MODEL = ROOT / "tests/fixtures/format1/transformer"


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    """In each batch of these three images, the captions are empty, truncated and complete."""
    monkeypatch.chdir(tmp_path)
    save_pictures(tmp_path, ["a.png", "b.png", "c.png"])
    hypotheses = [[Hypothesis([], 0.0, False)], [Hypothesis([4, 5], -1.0, False)], [Hypothesis([4], -1.0, True)]]
    monkeypatch.setattr(Searcher, "search", lambda self, features, *_: hypotheses[: len(features)])


def test_caption_marks_a_truncated_caption_and_writes_no_empty_one(cutline, tmp_path):
    status, stdout, stderr = cutline("caption", ".", "--model", MODEL, "--txt", "--json", "--prefix", "ohwx")
    records = [json.loads(line) for line in stdout.splitlines()]
    assert {record["image"]: record["truncated"] for record in records} == {"b.png": True, "c.png": False}
    assert sorted(path.name for path in tmp_path.glob("*.txt")) == ["b.txt", "c.txt"]
    assert "error: a.png: the model generated an empty caption" in stderr
    assert "1 of 2 captions were truncated at the token limit: b.png." in stderr
    assert (status, stderr.splitlines()[-1]) == (1, "2 captioned, 0 already had a .txt, 1 failed.")


def test_evaluate_counts_both_and_scores_every_image(cutline, tmp_path):
    (tmp_path / "captions.csv").write_text("image,caption\na.png,a dog\nb.png,a cat\nc.png,a cow\n")
    options = ["--no-meteor", "--json", "--predictions", "out/predictions.json"]
    status, stdout, stderr = cutline("evaluate", ".", "--model", MODEL, *options)
    assert status == 1
    assert "CIDEr" in json.loads(stdout)
    assert [bool(item["caption"]) for item in read_json(tmp_path / "out/predictions.json")] == [False, True, True]
    assert "1 of 3 captions were truncated at the token limit: b.png." in stderr
    assert "1 of 3 captions are empty: a.png." in stderr


def test_the_python_api_raises_for_an_empty_caption():
    with pytest.raises(CutlineError, match=r"^the model generated an empty caption"):
        Captioner.load(MODEL).caption(picture(), attention=False)
