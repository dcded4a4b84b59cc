"""The pipeline as users run it: installed from a wheel, under DVC. The tests build on each other, in order."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from helpers import ROOT, STAGES, TINY, command, picture, run_stages

from cutline import Captioner
from cutline.files import read_json
from cutline.project.dvc import last_output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pipeline") / "my prøject"


@pytest.fixture(scope="module")
def run(folder):
    """Runs a command in a new project, without a git identity and on a Cutline that was installed from a wheel."""
    site = folder.with_name("site")
    command("python", "-m", "build", "--wheel", "--no-isolation", "--outdir", folder.parent, ROOT)
    command("python", "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, *folder.parent.glob("*.whl"))
    (config := folder.with_name("gitconfig")).write_text("[user]\nuseConfigOnly = true\n")
    run = partial(command, PYTHONPATH=str(site), GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
    run("cutline", "init", folder, "--recipe", "demo", *(word for setting in TINY for word in ("-S", setting)))
    return partial(run, cwd=folder)


def ran(result):
    """The stages that ran, without `listing`, which always does."""
    return [stage for stage in re.findall(r"Running stage '(\w+)'", result.stdout) if stage != "listing"]


def test_a_new_project_is_one_clean_commit(run):
    assert (run("git", "rev-list", "--count", "HEAD").stdout, run("git", "status", "--short").stdout) == ("1\n", "")
    assert run("dvc", "metrics", "show").stderr == ""
    assert "is not empty" in run("cutline", "init", ".", check=False).stderr


def test_every_stage_runs_once_and_gives_the_scores_of_any_other_run(run, folder, project):
    assert sorted(ran(run("dvc", "repro"))) == sorted(set(STAGES) - {"listing"})
    assert ran(run("dvc", "repro")) == []
    for path in (project / "metrics/scores").iterdir():
        assert read_json(folder / "metrics/scores" / path.name) == read_json(path)
    shown = run("dvc", "metrics", "show")
    assert (len(shown.stdout.splitlines()), shown.stderr) == (5, "")
    assert run("dvc", "plots", "show").stderr == ""
    assert run("git", "diff", "--name-status").stdout == ""
    assert "repro-1" in run("dvc", "exp", "list").stdout
    run("git", "add", "--all")
    run("git", "commit", "--message", "The first run")


def test_no_tracked_file_names_a_path_of_the_machine(run, folder):
    for path in (folder.parent, ROOT, sys.prefix):
        assert run("git", "grep", "--files-with-matches", "-F", path, check=False).stdout == ""


def test_the_features_are_linked_into_the_cache_where_the_next_run_finds_them(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert last_output(Path("data/features.h5")).samefile("data/features.h5")


def test_a_clone_on_another_install_reruns_nothing_until_it_is_updated_to_other_code(run, folder, tmp_path):
    site, clone = shutil.copytree(folder.with_name("site"), tmp_path / "other site"), tmp_path / "clone"
    run("git", "clone", ".", clone)
    there = partial(run, cwd=clone, PYTHONPATH=str(site))
    (remote := tmp_path / "remote").symlink_to(folder / ".dvc/cache")
    there("dvc", "remote", "add", "--local", "--default", "shared", remote)
    there("dvc", "pull")
    assert ran(there("dvc", "repro")) == []
    there("cutline", "update")
    assert there("git", "status", "--short").stdout == ""

    with (site / "cutline/text/words.py").open("a") as file:
        file.write("# A comment.\n")
    assert ran(there("dvc", "repro")) == []
    refused = there("dvc", "repro", "--force", "--single-item", "vocab", check=False)
    assert re.search(r"another Cutline .*differ in text\).*`cutline update`", refused.stderr)
    there("cutline", "update")
    assert there("git", "status", "--short").stdout == " M .cutline/text\n"
    stale = set(json.loads(there("dvc", "status", "--json").stdout))
    assert {"vocab", "train"} <= stale
    assert not {"download", "prepare", "features"} & stale


def test_a_new_decoding_retrains_nothing(run):
    stages = ran(run("dvc", "exp", "run", "-n", "beam", "-S", "decode.beam_sizes=[2,3]", "-S", "decode.block_ngrams=1"))
    assert stages == ["check", "package", "decode", "score", "heatmaps", "report", "record"]


def test_an_unfinished_variant_lends_old_scores_no_settings_and_going_back_restores_them(run, folder):
    before = read_json(folder / "metrics/scores/val-beam3.json")
    assert "features" in ran(run("dvc", "exp", "run", "features", "-n", "small", "-S", "encoders.scratch.size=64"))
    result = run("cutline", "runs")
    assert "encoders.scratch.size" not in result.stdout
    assert "another run's scores: small, workspace." in result.stderr
    assert ran(run("dvc", "exp", "run", "-S", "encoders.scratch.size=96")) == []
    assert read_json(folder / "metrics/scores/val-beam3.json") == before


def test_runs_has_a_row_for_each_variant_and_compare_takes_their_names(run):
    rows = [*csv.DictReader(run("cutline", "runs", "--format", "csv").stdout.splitlines())]
    assert [(row["Run"], row["decode.beam_sizes"]) for row in rows] == [("repro-1", "[1, 3]"), ("beam", "[2, 3]")]
    result = json.loads(run("cutline", "compare", "repro-1", "beam", "--json", "--no-meteor").stdout)
    assert [result["metrics"]["CIDEr"][side]["score"] for side in "ab"] == [float(row["CIDEr"]) for row in rows]
    assert "CIDEr" in run("dvc", "metrics", "diff").stdout


def test_seeds_go_through_the_queue_without_encoding_and_become_one_row(run, folder):
    assert "not in ASCII" in run("cutline", "seeds", "again", check=False).stderr
    (link := folder.with_name("cache")).symlink_to(folder / ".dvc/cache")
    run("dvc", "cache", "dir", "--local", link)
    before = run("git", "status", "--short").stdout
    result = run("cutline", "seeds", "again", "--seeds", "1", "-S", "decode.block_ngrams=1")  # Seed 0 is `beam`.
    assert (ran(result).count("train"), ran(result).count("features")) == (1, 0)
    assert run("git", "status", "--short").stdout == before
    assert re.search(r"\nagain & .* & 0 1 & .*\$\\pm\$", run("cutline", "runs", "--format", "latex").stdout)
    page = folder.with_name("page.html")
    compared = run("cutline", "compare", "HEAD", "again", "--json", "--no-meteor", "--html", page)
    assert json.loads(compared.stdout)["runs"] == {"a": 1, "b": 2}
    assert page.read_text("utf-8").count("data:image/webp") == 10
    assert "again-seed1 exists" in run("cutline", "seeds", "again", "--seeds", "1,2", check=False).stderr
    assert "more than their seed" in run("cutline", "compare", "beam,HEAD", "again", check=False).stderr


def test_ctrl_c_leaves_one_line_and_the_last_model(run, folder):
    model = (folder / "data/model/model.json").read_bytes()
    (log := folder / "logs/train.log").unlink()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["dvc", "exp", "run", "-S", "decoder=lstm", "-S", "train.epochs=9999", "-S", "train.patience=null"],
        cwd=folder,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(folder.with_name("site"))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        while not (log.exists() and "epoch 2" in log.read_text()) and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[0]
    assert re.findall(r"Running stage '(\w+)'", said) == ["check", "listing", "vocab", "train"]
    assert (said.count("The same command resumes the run"), "Traceback" in said) == (1, False)
    assert list((folder / "checkpoints/train").glob("*.safetensors"))
    assert (folder / "data/model/model.json").read_bytes() == model
    assert Captioner.load(folder / "data/model").caption(picture())[0].text


def test_a_mistyped_name_fails_in_check_with_the_choices(run):
    result = run("dvc", "exp", "run", "-S", "decoder=transfomer", check=False)
    assert (result.returncode != 0, ran(result)) == (True, ["check"])
    assert "Did you mean transformer?" in result.stderr
    assert "Traceback" not in result.stderr
    run("git", "checkout", "HEAD", "--", "params.yaml")


def test_photos_in_the_default_folder_stay_and_only_new_ones_are_encoded(run, folder):
    photos = folder / "data/download"
    shutil.copytree(folder / "data/source/images", photos, copy_function=shutil.copyfile, dirs_exist_ok=True)
    rows = [f"{path.name},a shape\n" for path in sorted(photos.glob("*.png"))]
    text = (folder / "params.yaml").read_text("utf-8")
    (folder / "params.yaml").write_text(text.replace("dataset: shapes", "dataset: custom"), "utf-8")

    def features_after(rows):
        (photos / "captions.csv").write_text("".join(["image,caption\n", *rows]))
        return run("dvc", "repro", "features")

    features_after(rows[:60])
    assert "features" not in ran(features_after([rows[0].replace("shape", "scene"), *rows[1:60]]))
    assert "Encoding 5 of 65 photos" in features_after(rows).stderr
    run("dvc", "checkout", "--force")
    assert len(list(photos.glob("*.png"))) == 65


def test_stages_that_are_run_by_hand_write_through_no_link_into_the_cache(run, folder):
    cached = [path for path in (folder / ".dvc/cache/files").rglob("*") if path.is_file()]
    before = [path.stat().st_mtime_ns for path in cached]
    run("git", "checkout", "HEAD", "--", "params.yaml", "dvc.lock")
    run("dvc", "checkout", "--force")
    run_stages(folder)
    assert [path for path, was in zip(cached, before, strict=True) if path.stat().st_mtime_ns != was] == []
