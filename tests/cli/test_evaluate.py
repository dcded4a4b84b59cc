import io
import json
import shutil

import pandas as pd
import pytest
from helpers import OBJECT_WORDS, ROOT, coco_folder, configure, picture, run_stages, save_pictures
from PIL import Image

from cutline.files import read_json, write_json


@pytest.fixture
def evaluate(cutline, project):
    def evaluate(data, *options, model=project / "data/model"):
        return cutline("evaluate", data, "--model", model, "--no-meteor", "--precision", "float32", *options)

    return evaluate


@pytest.mark.parametrize(("options", "split"), [([], "test"), (["--split", "validation"], "val")])
def test_it_gives_the_pipelines_scores_and_predictions(evaluate, project, tmp_path, options, split):
    _, printed, said = evaluate(project / "data/source", "--json", "--predictions", tmp_path / "p.json", *options)
    assert json.loads(printed) == read_json(project / f"metrics/scores/{split}-beam3.json")
    assert read_json(tmp_path / "p.json") == read_json(project / f"data/predictions/{split}-beam3.json")
    assert "as shapes" in said


def test_a_drawn_split_is_the_projects_own(evaluate, tmp_path, monkeypatch):
    save_pictures(photos := tmp_path / "photos", names := [f"{number}.png" for number in range(30)])
    (photos / "captions.csv").write_text("image,caption\n" + "".join(f"{name},a thing {name[0]}\n" for name in names))
    settings = "dataset=custom", f"data_dir={photos}", "datasets.custom.split_seed=3", "finetune.epochs=0"
    project = run_stages(configure(tmp_path / "project", *settings), last="score")
    expected, model = read_json(project / "metrics/scores/test-beam3.json"), project / "data/model"
    assert "was trained on" in evaluate(photos, model=model)[0]
    assert json.loads(evaluate(photos, "--json", "--split", "test", "-S", "split_seed=3", model=model)[1]) == expected
    (project / "stages").mkdir()
    (project / "stages/score.py").touch()
    monkeypatch.chdir(project)
    assert json.loads(evaluate(photos, "--json", "--split", "test", model=model)[1]) == expected
    assert "The choices are: all, test, train, val" in evaluate(photos, "--split", "tset", model=model)[0]


def test_a_copy_of_a_training_photo_is_refused(evaluate, project, scenes, tmp_path):
    for scene in scenes[:3]:
        shutil.copy(scene, tmp_path)
    Image.open(project / "data/source/images/train-00003.png").save(tmp_path / "copy.bmp")
    for photo in [*tmp_path.iterdir()]:
        photo.with_suffix(".txt").write_text("a shape")
    assert "trained on 1 of the photos" in evaluate(tmp_path)[0]


def test_cocos_validation_split_needs_no_training_photos_and_brings_its_objects(evaluate, tmp_path):
    shutil.rmtree(coco_folder(tmp_path / "coco") / "train2017")
    (tmp_path / "words.txt").write_text(OBJECT_WORDS)
    assert "CHAIRi" in json.loads(evaluate(tmp_path / "coco", "--json", "--chair-words", tmp_path / "words.txt")[1])


@pytest.mark.parametrize(
    ("names", "listing", "ids"),
    [
        (["a/x.jpg", "b/x.jpg"], None, ["a/x.jpg", "b/x.jpg"]),
        (["COCO_test2014_000000000007.jpg", "000000000012.jpg"], None, [12, 7]),
        (["test2017/a.jpg", "test2017/b.jpg", "val2017/c.jpg"], "annotations/image_info_test2017.json", [5, 6]),
        (["a.jpg", "b.jpg", "c.jpg"], "listed.json", [5, 6]),
    ],
)
def test_photos_without_captions_get_predictions(evaluate, tmp_path, names, listing, ids):
    save_pictures(data := tmp_path / "data", names)
    if listing:
        images = [{"id": 5, "file_name": "a.jpg"}, {"id": 6, "file_name": "b.jpg"}]
        write_json(data / listing, {"images": images, "categories": [{"id": 1}]})
    assert "--predictions" in evaluate(data)[0]
    for _ in range(2):
        assert evaluate(data, "--predictions", tmp_path / "p.json")[:2] == (0, "")
    assert [item["image_id"] for item in read_json(tmp_path / "p.json")] == ids


@pytest.mark.parametrize("has_names", [True, False])
def test_score_matches_predictions_for_images_embedded_in_parquet(cutline, tmp_path, has_names):
    rows = []
    for index in range(3):
        picture(index).save(content := io.BytesIO(), "PNG")
        image = {"bytes": content.getvalue(), "path": f"{index}.png" if has_names else None}
        rows.append({"image": image, "caption": f"a red circle number {index}"})
    (data := tmp_path / "data").mkdir()
    pd.DataFrame(rows).to_parquet(references := data / "test-00000-of-00001.parquet")
    predictions, options = tmp_path / "predictions.json", ["--json", "--no-meteor"]
    model = ROOT / "tests/fixtures/format1/transformer"
    status, expected, _ = cutline("evaluate", data, "--model", model, "--predictions", predictions, *options)
    assert status == 0
    assert not any(item["image_id"].startswith("/") for item in read_json(predictions))
    assert cutline("score", predictions, references, *options)[:2] == (0, expected)


def test_predictions_never_replace_a_users_file(evaluate, project, tmp_path):
    (mine := tmp_path / "mine.json").write_text(text := '[{"image_id": 1, "caption": "mine"}]')
    assert "Choose another name" in evaluate(project / "data/source", "--predictions", mine)[0]
    assert mine.read_text() == text
