"""`cutline caption` over whole folders."""

import json
import os
import shutil

import pytest
from helpers import ROOT, save_pictures
from hypothesis import given
from hypothesis import strategies as st

from cutline import Captioner
from cutline.inference.folders import shard_of
from cutline.sources.columns import FileSettings
from cutline.sources.custom import read_folder

MODEL = ROOT / "tests/fixtures/format1/transformer"


@pytest.fixture
def caption(cutline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cutline("caption", *arguments, "--model", MODEL)


def texts(folder):
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*.txt*")}


def test_each_photo_gets_a_file_that_prepare_reads_and_a_correction_stays(caption, tmp_path):
    save_pictures(tmp_path, names := ["a.jpg", "b.v2.PNG", "c.png", "sub/a.jpg"])
    (tmp_path / "c.png.txt").write_text("Mine.")
    status, out, err = caption(".", "--txt", "--json")
    assert (status, err.splitlines()[-1]) == (0, "3 captioned, 1 already had a .txt, 0 failed.")
    printed = {line["image"]: [line["caption"]] for line in map(json.loads, out.splitlines())}
    read = read_folder(tmp_path, [], FileSettings()).entries.values()
    assert {entry.name: entry.captions for entry in read} == printed | {"c.png": ["Mine."]}
    assert [*printed.values()] == [[c.text] for c in Captioner.load(MODEL).caption([*printed])]

    written = texts(tmp_path)
    (tmp_path / "a.txt").write_text("Corrected.")
    assert caption(*os.listdir(), "./sub/../a.jpg", "--txt")[1:] == (
        "",
        "0 captioned, 4 already had a .txt, 0 failed.\n",
    )
    assert texts(tmp_path) == written | {"a.txt": "Corrected."}
    assert caption(*names, "--txt", "--overwrite")[0] == 0
    assert texts(tmp_path) == written | {"c.png.txt": Captioner.load(MODEL).caption("c.png")[0].text + "\n"}


def test_clashes_and_bad_photos_are_named_and_counted_and_the_rest_go_on(caption, tmp_path):
    save_pictures(tmp_path, ["a.jpg", "a.png", "c.jpg", "d.jpg"])
    (tmp_path / "b.jpg").touch()
    (tmp_path / "c.txt").mkdir()
    status, _, err = caption(".", "no/e.jpg", "f.jpg", "--txt", "--overwrite")
    assert (status, err.splitlines()[-1]) == (1, "1 captioned, 0 already had a .txt, 6 failed.")
    for reason in ("a.jpg, a.png clash", "b.jpg: the file is empty", "write c.txt", "e.jpg: No such", "f.jpg: No such"):
        assert reason in err
    assert sorted(os.listdir()) == ["a.jpg", "a.png", "b.jpg", "c.jpg", "c.txt", "d.jpg", "d.txt"]
    assert "clash" in caption("a.jpg", "--txt")[2]


def test_a_file_written_during_the_run_is_kept(caption, tmp_path, monkeypatch):
    save_pictures(tmp_path, ["a.jpg"])
    run = Captioner.run
    monkeypatch.setattr(Captioner, "run", lambda *given: (tmp_path / "a.txt").write_text("Mine.") and run(*given))
    assert caption(".", "--txt") == (0, "", "0 captioned, 1 already had a .txt, 0 failed.\n")
    assert texts(tmp_path) == {"a.txt": "Mine."}


def test_an_interrupted_run_resumes(caption, tmp_path, monkeypatch):
    save_pictures(tmp_path, [f"{number}.png" for number in range(6)])
    run, batches = Captioner.run, []

    def stopping(self, task, batch):
        batches.append([item.photo for item in batch])
        if len(batches) == 2:
            raise KeyboardInterrupt
        return run(self, task, batch)

    monkeypatch.setattr(Captioner, "run", stopping)
    assert caption(".", "--txt", "--batch-size", 4)[0] == 130
    assert caption(".", "--txt")[0] == 0
    assert batches[2:] == [["4.png", "5.png"]]
    assert sorted(texts(tmp_path)) == [f"{number}.txt" for number in range(6)]


@pytest.mark.parametrize(("prefix", "start"), [("OhWx,  ", "OhWx,  "), ("<Zoë> =1 {x}", "<Zoë> =1 {x} ")])
def test_a_prefix_stays_as_typed_and_is_not_counted(caption, tmp_path, prefix, start):
    shutil.copy(MODEL.parent / "0.png", tmp_path)
    line = json.loads(caption(".", "--txt", "--json", "--prefix", prefix, "--min-words", 3, "--max-words", 3)[1])
    assert texts(tmp_path) == {"0.txt": line["caption"] + "\n"}
    assert line["caption"].startswith(start)
    assert len(line["caption"].removeprefix(start).split(" ")) == 3
    assert 0 < line["confidence"] < 1


def test_shards_of_a_shell_glob_cover_every_image_while_sidecars_appear(caption, tmp_path):
    save_pictures(tmp_path, [f"{number}.png" for number in range(9)])
    for shard in ("1/2", "2/2"):
        status, stdout, stderr = caption(*sorted(os.listdir()), "--txt", "--shard", shard, "--beam", 1)
        assert (status, bool(stdout)) == (0, True)
        assert "0 already had a .txt" in stderr
    assert sorted(texts(tmp_path)) == [f"{number}.txt" for number in range(9)]
    assert caption(".", "--shard", "9/999999") == (0, "", "")


@given(st.lists(st.sampled_from(["a.jpg", "a.txt", "b/a.jpg", "é.png", "\udcff.png"])), st.integers(1, 9))
def test_each_path_is_in_one_shard_that_depends_on_no_other_path(paths, shard_count):
    shards = {f"{k}/{shard_count}": shard_of(paths, f"{k}/{shard_count}") for k in range(1, shard_count + 1)}
    assert sorted(path for members in shards.values() for path in members) == sorted(paths)
    for shard, members in shards.items():
        assert all(shard_of([f"./{path}"], shard) for path in members)


def test_shards_are_balanced_even_if_file_names_repeat():
    paths = [f"{number}/image.jpg" for number in range(2000)]
    assert all(430 < len(shard_of(paths, f"{k}/4")) < 570 for k in range(1, 5))


@pytest.mark.parametrize("use_glob", [False, True])
def test_masks_are_skipped_and_unsupported_formats_fail(caption, tmp_path, use_glob):
    save_pictures(tmp_path, ["a.jpg", "a-masklabel.png", "b.jpg", "b-masklabel.png"])
    for name in ("a.CR2", "logo.svg"):
        (tmp_path / name).write_text("<svg/>")
    paths = os.listdir() if use_glob else ["."]
    skipped = "2 skipped as masks, 1 skipped as originals of converted images"
    for options, counts in (([], "2 captioned"), (["--txt"], "2 captioned, 0 already had a .txt")):
        status, _, stderr = caption(*paths, *options, "--beam", 1)
        assert (status, stderr.splitlines()[-1]) == (1, f"{counts}, {skipped}, 1 failed.")
        assert "logo.svg: the .svg format is not supported" in stderr
    assert sorted(texts(tmp_path)) == ["a.txt", "b.txt"]
    save_pictures(tmp_path, ["logo.png"])
    assert caption(".", "--txt", "--beam", 1)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shard", "0/4"], "K from 1 to N"),
        (["--overwrite"], "--txt"),
        (["--min-words", 5, "--max-words", 4], "min_words (5) is more than max_words (4)"),
        (["--min-words", 99], "at most 36 tokens"),
        (["--device", "mps"], "no Apple GPU"),
    ],
)
def test_bad_options_are_named(caption, monkeypatch, arguments, message):
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    assert message in caption(MODEL.parent / "0.png", *arguments)[0]
