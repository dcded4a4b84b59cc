"""What dvc.yaml declares of each stage, and what the stage runner guards. Nothing here runs DVC."""

import ast
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, STAGES, coco_folder, configure, run_stages

from cutline.features.store import FeatureStore
from cutline.files import read_json
from cutline.project import data_dir, library
from cutline.project.paths import read_photos
from cutline.settings import Params
from cutline.training.stepping import Stepping

DECLARED = yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"]


def modules_of(script):
    """The library's files that a script imports, directly or not."""
    files = [script]
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                    path = ROOT / f"src/{name.replace('.', '/')}.py"
                    files += [path] * (path.exists() and path not in files)
    return [file.relative_to(ROOT / "src/cutline") for file in files[1:]]


def test_the_pipeline_is_short():
    assert len((ROOT / "dvc.yaml").read_text().splitlines()) <= 200


@pytest.mark.parametrize("stage", STAGES[1:])
def test_a_stage_declares_the_packages_that_it_imports(stage):
    shared = [Path(f"project/{name}.py") for name in library.SHARED]
    modules = [path for path in modules_of(ROOT / f"stages/{stage}.py") if len(path.parts) > 1 and path not in shared]
    needed = {f"stages/{stage}.py", "data/checked", *(f"${{code}}/{path.parts[0]}" for path in modules)}
    assert needed - set(DECLARED[stage]["deps"]) == set()


def test_each_stage_declares_the_settings_that_it_reads(tmp_path, monkeypatch):
    get, read = Params.get, []
    monkeypatch.setattr(Params, "get", lambda self, key, kind: read.append(key) or get(self, key, kind))
    monkeypatch.setattr("cutline.project.paths.data_folder", lambda _: data_dir.SOURCE)  # Changes no result.
    configure(tmp_path, "train.epochs=1", "finetune.epochs=1")
    assert set(DECLARED["check"]["params"]) == set(Params.read(tmp_path / "params.yaml").values) - {"runtime"}
    for stage in STAGES:
        read.clear()
        run_stages(tmp_path, stage, stage)
        declared = {"runtime", *(key.partition(".${")[0] for key in DECLARED[stage].get("params", ()))}
        assert [key for key in read if not {key, key.partition(".")[0]} & declared] == [], stage


@pytest.fixture
def copy(project, tmp_path):
    folder = shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns("logs"))
    (folder / "dvc.yaml").write_text((ROOT / "dvc.yaml").read_text().replace("code: src/cutline", "code: code"))
    (folder / "code/text").mkdir(parents=True)
    (folder / "code/text/words.py").touch()
    return configure(folder, "train.epochs=1")


def once_during(patch, owner, method, edit):
    original, edits = getattr(owner, method), [edit]

    def editing(*arguments):
        while edits:
            edits.pop()()
        return original(*arguments)

    patch.setattr(owner, method, editing)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda folder: configure(folder, "train.epochs=1", "seed=1"), "seed in params.yaml"),
        (lambda folder: (folder / "code/text/words.py").write_text("# new"), "words.py"),
        (lambda folder: (folder / "code/text/added.py").touch(), "added.py"),
        (lambda folder: os.utime(folder / "data/captions.parquet"), "captions.parquet"),
    ],
)
def test_an_edit_while_a_stage_runs_fails_it_and_keeps_its_checkpoint(copy, monkeypatch, edit, named):
    (mine := copy / "checkpoints/train/mine.txt").touch()
    once_during(monkeypatch, Stepping, "step", lambda: edit(copy))
    with pytest.raises(SystemExit, match=f"{named} changed while train ran"):
        run_stages(copy, "train", "train")
    run_stages(configure(copy, "train.epochs=1"), "train", "train")
    assert "resuming at step 10 of 10" in (copy / "logs/train.log").read_text()
    assert list(mine.parent.iterdir()) == [mine]


def test_an_edit_of_the_library_while_it_is_imported_fails_the_stage(copy, monkeypatch):
    monkeypatch.setattr("cutline.project.stage.STARTED", (library.CODE / "errors.py").stat().st_mtime - 1)
    with pytest.raises(SystemExit, match=r"\.py.* changed while vocab ran"):
        run_stages(copy, "vocab", "vocab")


def test_a_clone_does_not_run_on_another_install(copy):
    clone = shutil.copytree(library.CODE, copy / "src/cutline", ignore=shutil.ignore_patterns("__pycache__"))
    run_stages(copy, "vocab", "vocab")
    (clone / "text/added.py").touch()
    with pytest.raises(SystemExit, match=r"differ in text\).*pip install --editable"):
        run_stages(copy, "vocab", "vocab")


def test_an_edit_that_changes_no_result_is_let_be(copy, monkeypatch):
    once_during(monkeypatch, Stepping, "step", lambda: configure(copy, "train.epochs=1", "runtime.workers=0"))
    assert len(read_json(run_stages(copy, "train", "train") / "data/trained/training.json")["epochs"]) == 1


def test_features_that_an_edit_left_unrecorded_are_not_encoded_again(copy, monkeypatch, capsys):
    once_during(monkeypatch, FeatureStore, "write", lambda: configure(copy, "seed=1"))
    with pytest.raises(SystemExit, match="changed while features ran"):
        run_stages(copy, "features", "features")
    (copy / "data/features.h5").unlink()
    run_stages(copy, "features", "features")
    assert "Encoding 0 of 65" in capsys.readouterr().err
    assert not list(copy.glob("checkpoints/features/*"))


def test_ctrl_c_under_torchrun_leaves_one_line(copy):
    configure(copy, "runtime.processes=2", "train.epochs=9999", "train.patience=null")
    script = [sys.executable, ROOT / "stages/train.py"]
    with subprocess.Popen(script, cwd=copy, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not list(copy.glob("checkpoints/train/*.safetensors")) and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[1]
    assert (process.returncode, said.count("resumes the run"), "Traceback" in said) == (130, 1, False)


def test_a_model_to_start_from_is_not_linked_into_the_outputs(project, copy):
    start = shutil.copytree(project / "data/model", copy / "mine")
    run_stages(configure(copy, "train.init_from=mine"), "features", "features")
    assert {path.stat().st_nlink for path in start.iterdir()} == {1}


def test_a_public_set_in_the_default_folder_is_read_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(data_dir, "provide", lambda *_: pytest.fail("nothing is to be downloaded"))
    coco_folder(tmp_path / "data/download")
    monkeypatch.chdir(run_stages(configure(tmp_path, "dataset=coco2017"), last="prepare"))
    paths = read_photos(Params.read(Path("params.yaml"))).paths
    assert sorted(map(Path, paths)) == sorted(Path("data/download").rglob("*.jpg"))
