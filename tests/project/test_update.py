"""Upgrading a project that Cutline 0.1 made and trained, and a clone of that release."""

import re
import shutil
import tarfile
from functools import partial
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, STAGES, command, picture

from cutline import Captioner
from cutline.errors import CutlineError
from cutline.files import read_json, write_json
from cutline.project.data_dir import data_folder
from cutline.project.recipes import add_new_settings
from cutline.project.runs import read_run
from cutline.project.update import update_project
from cutline.settings import Params

FIXTURE = ROOT / "tests/fixtures/format1/project"
OWN_STAGE = "stages:\n  mine:  # My own.\n    cmd: ${python} mine.py\n    deps: [data/model]\n"


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(FIXTURE / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    command("git", "init")
    commit("Start a Cutline project from the demo recipe")
    return tmp_path


def commit(message):
    command("git", "add", "--all")
    command("git", "-c", "user.name=A", "-c", "user.email=a@localhost", "commit", "--message", message)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def ran(result):
    """The stages that ran, without `listing`, which always does."""
    return [stage for stage in re.findall(r"Running stage '(\w+)'", result.stdout) if stage != "listing"]


def test_an_old_project_gives_the_same_captions_and_runs_again(old):
    expected, run = read_json(FIXTURE / "captions.json"), read_run("workspace")
    picture().save(mine := old / "data/download/images/mine.png")
    update_project()
    assert [path for path in (old / "data/download").rglob("*") if path.is_file()] == [mine]
    assert not list(old.rglob("*.yours*"))
    assert '"hardlink,' in (old / ".dvc/config").read_text()
    after = read_run("workspace")
    assert (after.scores, after.settings, run.settings["train.epochs"]) == (run.scores, run.settings, 25)

    shutil.rmtree("data/model")
    command("dvc", "checkout", "data/model")
    photos = [old / "data/source/images" / name for name in expected]
    captions = Captioner.load("data/model", precision="float32").caption(photos)
    assert [[c.text, pytest.approx(c.log_probability, abs=1e-3)] for c in captions] == list(expected.values())

    assert ran(command("dvc", "repro", "vocab")) == ["check", "download", "prepare", "vocab"]
    assert mine.exists()
    assert "/opt/venv" not in Path("dvc.yaml").read_text()


def test_scores_that_dvc_lock_does_not_record_get_no_settings(old):
    assert read_run("workspace").settings["encoder"] == "mine"
    write_json(old / "metrics/scores/val-beam3.json", {"CIDEr": 1.0})
    assert read_run("workspace").settings == {}


def test_an_old_download_is_used_where_it_lies(old):
    for name in ("images", "scenes.json"):
        shutil.move(old / "data/download" / name, old / name)
    write_json(old / "data/download/receipt.json", {"folder": str(old / "cache/flickr8k"), "verified": []})
    (old / "cache/flickr8k").mkdir(parents=True)
    edit("params.yaml", "dataset: shapes", "dataset: flickr8k")
    edit("params.yaml", "downloads: null", "downloads: cache")
    update_project()
    assert data_folder(Params.read(old / "params.yaml")) == old / "cache/flickr8k"


@pytest.mark.parametrize("updated_before", [False, True])
def test_the_users_stages_and_edits_are_kept(old, capsys, updated_before):
    if updated_before:
        update_project()
    edit("dvc.yaml", "stages:\n", OWN_STAGE)
    edit("dvc.yaml", "vars:\n", "metrics: [mine.json]\nvars:\n  - colour: red\n")
    edit("dvc.yaml", "\nplots:\n", "\nplots:\n  - mine.csv\n")
    edit("dvc.yaml", "  train:\n", "  train:\n    frozen: true\n")
    edited = Path("dvc.yaml").read_text()
    Path("stages/mine.py").write_text("# Mine.\n")
    for text in ("# Committed.\n", "# Not committed.\n"):
        Path("stages/vocab.py").write_text(text)
        if text == "# Committed.\n":
            commit("Edit")
        update_project()

    pipeline = yaml.safe_load(Path("dvc.yaml").read_text())
    assert list(pipeline["stages"]) == [*STAGES, "mine"]
    assert pipeline["stages"]["mine"] == yaml.safe_load(OWN_STAGE)["stages"]["mine"]
    assert sorted(map(str, pipeline["vars"])) == ["{'code': '.cutline'}", "{'colour': 'red'}", "{'python': 'python'}"]
    assert (pipeline["metrics"], len(pipeline["plots"])) == (["mine.json"], 2)
    assert {path.as_posix(): path.read_text() for path in Path().rglob("*.yours*")} == {
        "dvc.yaml.yours": edited,
        "stages/vocab.py.yours": "# Committed.\n",
        "stages/vocab.py.yours1": "# Not committed.\n",
    }
    assert "kept as dvc.yaml.yours" in capsys.readouterr().err
    assert Path("stages/vocab.py").read_text() == (ROOT / "stages/vocab.py").read_text()
    assert Path("stages/mine.py").exists()


def test_a_stage_of_the_users_with_a_name_that_is_needed_stops_the_update(old):
    edit("dvc.yaml", "stages:\n", OWN_STAGE.replace("mine:", "package:"))
    with pytest.raises(CutlineError, match=r"your stage package.*Rename"):
        update_project()
    assert command("git", "status", "--short").stdout == " M dvc.yaml\n"


def test_a_pulled_clone_keeps_the_users_files_and_encodes_no_photo_for_a_comment(old):
    for name in ("src", "stages"):
        shutil.copytree(ROOT / name, old / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    shutil.copy(ROOT / "dvc.yaml", old)
    add_new_settings(old / "params.yaml")  # A pull brings the new settings with the new dvc.yaml.
    (notes := old / "data/download/notes.txt").write_text("Mine.")
    run = partial(command, "dvc", "repro", "features", PYTHONPATH=str(old / "src"))
    assert "Encoding 28 of 28" in run().stderr
    features = (old / "data/features.h5").read_bytes()

    for path in (*old.glob("src/**/*.py"), *old.glob("stages/*.py")):
        path.write_text(path.read_text("utf-8") + "# A comment.\n", "utf-8")
    assert "Encoding 0 of 28" in run().stderr
    assert (old / "data/features.h5").read_bytes() == features
    assert notes.exists()
    command("dvc", "checkout", "--force", "data/model")
    assert (old / "data/model/model.json").exists()
