import csv
import json
import shutil

import pytest
from helpers import picture
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cutline import Captioner


def test_one_bad_photo_is_named_and_the_rest_go_on(cutline, project, scenes, tmp_path):
    for name in ("a.png", "c.png"):
        shutil.copy(scenes[0], tmp_path / name)
    (tmp_path / "b.jpg").write_text("<html>")
    status, out, err = cutline("caption", tmp_path, "--model", project / "data/model", "--json", "--heatmaps", tmp_path)
    assert status == 1
    assert [json.loads(line)["image"] for line in out.splitlines()] == [
        str(tmp_path / name) for name in ("a.png", "c.png")
    ]
    assert "b.jpg: it is not a picture" in err
    assert (tmp_path / "a.png").read_bytes() == scenes[0].read_bytes()
    assert (tmp_path / "a-2.png").exists()


def test_heatmaps_replace_their_own_kind_and_nothing_else(cutline, project, tmp_path):
    def draw(seed):
        picture(seed).save(tmp_path / "photo.jpg")
        assert cutline("caption", tmp_path / "photo.jpg", "--model", project / "data/model", "--heatmaps", maps)[0] == 0
        return {path.name: path.is_file() and path.read_bytes() for path in maps.iterdir()}

    maps = tmp_path / "maps"
    (maps / "photo-3.png").mkdir(parents=True)
    picture().save(maps / "photo.png")
    for name in ("photo-2.png", "photo-5.png.partial"):
        (maps / name).write_text("notes")
    (maps / "photo-4.png").symlink_to(tmp_path / "elsewhere.png")
    mine = {path.name: path.is_file() and path.read_bytes() for path in maps.iterdir()}
    first, second = draw(1), draw(2)
    assert first.pop("photo-5.png") != second.pop("photo-5.png")
    assert first == second == mine

    edited, info = Image.open(maps / "photo-5.png"), PngInfo()
    for key, text in edited.text.items():  # As an editor that keeps metadata does.
        info.add_text(key, text)
    edited.putpixel((0, 0), (255, 0, 0, 255))
    edited.save(maps / "photo-5.png", pnginfo=info)
    mine["photo-5.png"] = (maps / "photo-5.png").read_bytes()
    third = draw(3)
    assert third.pop("photo-6.png")
    assert third == mine


@pytest.mark.parametrize("command", ["export", "init"])
def test_a_command_that_makes_a_folder_leaves_a_users_alone(cutline, project, tmp_path, monkeypatch, command):
    monkeypatch.chdir(project)
    for name in ("model.json", "params.yaml"):
        (tmp_path / name).write_text("mine")
    assert "is not empty" in cutline(command, tmp_path)[0]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 2


def test_a_formula_stays_text_in_csv(cutline, project, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(scenes[0], "=1+1,a.png")
    status, out, _ = cutline("caption", "=1+1,a.png", "--model", project / "data/model", "--csv", "--candidates", 2)
    assert (status, [row["image"] for row in csv.DictReader(out.splitlines())]) == (0, ["'=1+1,a.png"] * 2)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], {}),
        (["--beam", 2, "--block-ngrams", 0], {"beam_size": 2, "block_ngrams": 0}),
        (["--sample"], {"sample": True}),
    ],
)
def test_only_the_decoding_options_that_were_given_are_passed_on(
    cutline, project, scenes, monkeypatch, arguments, expected
):
    calls, stream = [], Captioner.stream
    monkeypatch.setattr(
        Captioner, "stream", lambda *given, **options: calls.append(options) or stream(*given, **options)
    )
    assert cutline("caption", scenes[0], "--model", project / "data/model", *arguments)[0] == 0
    assert calls == [{"attention": False, "batch_size": None, **expected}]
