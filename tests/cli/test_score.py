import json

import pytest

from cutline.files import read_json, write_json


def test_score_gives_the_pipelines_scores_from_any_format(cutline, project, scenes, tmp_path):
    references = read_json(project / "data/references/val.json")["annotations"]
    (tmp_path / "r.tsv").write_text("".join(f"{item['image_id']}\t{item['caption']}\n" for item in references))
    lines = cutline("caption", *scenes, "--model", project / "data/model", "--json", "--precision", "float32")[1]
    (tmp_path / "p.jsonl").write_text(lines)
    for files in (
        [project / "data/predictions/val-beam3.json", project / "data/references/val.json"],
        [tmp_path / "p.jsonl", tmp_path / "r.tsv"],
    ):
        scores = json.loads(cutline("score", *files, "--json", "--no-meteor")[1])
        assert scores == read_json(project / "metrics/scores/val-beam3.json")


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 2], "no caption for the photos 3"),
        ([1, 2, 3, 3], "more than one caption for the photos 3"),
        ([1, 2, 3, 9], "no references: 9"),
    ],
)
def test_missing_repeated_and_unknown_predictions_are_named(cutline, tmp_path, ids, message):
    write_json(tmp_path / "p.json", [{"image_id": id, "caption": "a"} for id in ids])
    write_json(tmp_path / "r.json", {"annotations": [{"image_id": str(id), "caption": "a"} for id in (1, 2, 3)]})
    assert message in cutline("score", tmp_path / "p.json", tmp_path / "r.json")[0]


@pytest.mark.parametrize(
    "predictions",
    [
        '{"cats/1.jpg": "a cat sits", "dogs/1.jpg": "a dog runs"}',
        '{"image": "x/dogs/1.jpg", "caption": "a dog runs"}\n{"image": "x/cats/1.jpg", "caption": "a cat sits"}',
    ],
)
def test_photos_of_one_name_are_told_apart_by_their_folders(cutline, tmp_path, predictions):
    (tmp_path / "p.json").write_text(predictions)
    (tmp_path / "r.csv").write_text("image,caption\ncats/1.jpg,A cat sits.\ndogs/1.jpg,A dog runs.\n")
    scores = json.loads(cutline("score", tmp_path / "p.json", tmp_path / "r.csv", "--json", "--no-meteor")[1])
    assert scores["BLEU-1"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ('{"train/1.jpg": "a", "test/2.jpg": "a"}', "no references: train/1.jpg"),
        ('{"test/1.jpg": "a", "test/1.jpg": "b"}', "stands twice"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_unclear_predictions_are_refused(cutline, tmp_path, predictions, message):
    (tmp_path / "p.json").write_text(predictions)
    (tmp_path / "r.csv").write_text("image,caption\ntest/1.jpg,a\ntest/2.jpg,a\n")
    assert message in cutline("score", tmp_path / "p.json", tmp_path / "r.csv")[0]


def test_compare_finds_the_better_system_and_the_photos_that_moved(cutline, project, tmp_path):
    references = project / "data/references/val.json"
    truths = [{"image_id": a["image_id"], "caption": a["caption"]} for a in read_json(references)["annotations"][::5]]
    write_json(tmp_path / "b.json", truths)
    files = project / "data/predictions/val-greedy.json", tmp_path / "b.json", references
    result = json.loads(cutline("compare", *files, "--json", "--no-meteor")[1])
    assert result["metrics"]["CIDEr"]["difference"]["low"] > 0
    assert result["metrics"]["CIDEr"]["p_value"] < 0.01
    assert (len(result["gained"]), result["lost"]) == (5, [])
    assert "Gained most" in cutline("compare", *files, "--no-meteor")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score p.json images", "images is a directory. Expected a caption file of references."),
        ("score images r.json", "images is a directory. Expected a file of predictions."),
        ("score p.json missing.csv", "missing.csv does not exist."),
        ("score p.json r.json --chair images --chair-words r.json", "images is a directory. Expected COCO's instances"),
        ("compare p.json p.json,missing.json r.json", "missing.json does not exist."),
        ("compare p.json p.json r.json --photos missing", "missing is not a directory."),
        ("compare p.json p.json r.json --html images", "images is a directory."),
    ],
)
def test_a_path_of_the_wrong_kind_is_named(cutline, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for name in ("p.json", "r.json"):
        write_json(tmp_path / name, {"1.jpg": "a dog", "2.jpg": "a cat"})
    assert message in cutline(*arguments.split())[0]
