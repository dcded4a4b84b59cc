import json

import pytest
from helpers import ROOT
from PIL import Image

from cutline import Captioner, CutlineError
from cutline.files import read_json
from cutline.inference.ensemble import write_ensemble
from cutline.models.folder import Model
from cutline.models.manifest import pass_on
from cutline.models.record import Record
from cutline.photos.copies import identify
from cutline.photos.table import Photos

FORMAT_2 = ROOT / "tests/fixtures/format2"  # Its model was trained on 0.png, and its ensemble also on 1.png.
WRITERS = {
    "pass_on": pass_on,
    "ensemble": lambda source, target: write_ensemble(target, [source, source]),
    "save": lambda source, target: Model.load(source).save(target, Record.read(source)),
}


@pytest.fixture
def resized_images(tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(3)]
    for path in paths:
        Image.open(FORMAT_2 / f"{path.stem}.png").resize((90, 50)).save(path)
    names = [path.name for path in paths]
    return Photos(names, names, names, *map(list, zip(*map(identify, paths), strict=True)))


def test_a_record_of_format_2_refuses_resized_copies(resized_images):
    with pytest.raises(CutlineError, match=r"trained on 2 of .*: 0\.jpg, 1\.jpg\."):
        Record.read(FORMAT_2 / "ensemble").require_unseen(resized_images)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_model_made_from_format_2_has_no_thumbnail_and_refuses_copies(tmp_path, resized_images, writer):
    WRITERS[writer](FORMAT_2 / "model", target := tmp_path / "model")
    (thumbnail,) = read_json(FORMAT_2 / "model/training.json")["signatures"]
    assert not any(thumbnail.encode() in path.read_bytes() for path in target.iterdir())
    assert read_json(target / "model.json")["format"] == 3
    with pytest.raises(CutlineError, match=r"trained on 1 of .*: 0\.jpg\."):
        Record.read(target).require_unseen(resized_images)
    (caption,) = Captioner.load(target, "cpu", "float32").caption(FORMAT_2 / "2.png")
    assert caption.text == read_json(FORMAT_2 / "captions.json")["model"]["2.png"]


def test_a_new_record_stores_only_hashes(tmp_path, resized_images):
    (record := Record()).add_photos(resized_images)
    record.save(tmp_path)
    stored = {key: value for key, value in read_json(tmp_path / "training.json").items() if value}
    assert {key: [*map(len, value)] for key, value in stored.items()} == {
        "photos": [32] * 3,
        "perceptual_hashes": [64] * 3,
    }


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/fixtures/format*/*/training.json")))
def test_every_released_record_is_read_whole(path):
    stored, record = read_json(path), Record.read(path.parent)
    assert len(record.perceptual_hashes) == len(stored.pop("signatures", []))
    assert stored.items() <= vars(record).items()


@pytest.mark.parametrize(
    "damage",
    [
        "[]",
        "{}",
        '{"epochs": [',
        None,
        {"photos": None},
        {"photos": [[]]},
        {"epochs": [{}]},
        {"kept": []},
        {"unknown": 1},
        {"signatures": ["abc"]},
        {"perceptual_hashes": ["xyz"]},
    ],
)
def test_a_damaged_record_is_an_error_that_names_it(tmp_path, damage):
    if damage is not None:
        content = json.dumps(vars(Record()) | damage) if isinstance(damage, dict) else damage
        (tmp_path / "training.json").write_text(content)
    with pytest.raises(CutlineError, match=r"training\.json is (damaged|missing|not valid JSON)"):
        Record.read(tmp_path)
