"""Recording, listing and comparing runs, in git repositories whose dvc.lock and cache the tests write."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import command

from cutline.errors import CutlineError
from cutline.project import repeat, seeds
from cutline.project.dvc import experiment_ref, experiments
from cutline.project.git import git, resolve_commit
from cutline.project.record import record_run

REFERENCES = {"1": "a dog runs on grass", "2": "two cats sleep inside", "3": "the red bus stops here"}
NEW_DECODER = "src/cutline/models/decoders/né*w.py"
CONFLICT = "<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> other\n"


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@localhost")
    write_file(".gitignore", "/data/\n/.dvc/cache\n/.dvc/tmp\n__pycache__/\n")
    write_file(".dvc/config", "[core]\n    analytics = false\n")
    write_file("src/cutline/models/decoders/lstm.py", "")
    write_file("params.yaml", "seed: 0\n")
    git("init", "--quiet")
    commit_all()


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")


def commit_all():
    git("add", "--all")
    git("commit", "--quiet", "--allow-empty", "--message", "A commit")
    return git("rev-parse", "--short", "HEAD").strip()


def get_cache_path(md5):
    return Path(".dvc/cache/files/md5", md5[:2], md5[2:])


def add_to_cache(text, suffix=""):
    md5 = hashlib.md5(text.encode()).hexdigest() + suffix
    write_file(get_cache_path(md5), text)
    return md5


def write_output(directory, files):
    """Write JSON files to the workspace and the cache, and return the directory's entry for dvc.lock."""
    shutil.rmtree(directory, ignore_errors=True)
    listing = []
    for name, value in sorted(files.items()):
        write_file(f"{directory}/{name}.json", json.dumps(value))
        listing.append({"md5": add_to_cache(json.dumps(value)), "relpath": f"{name}.json"})
    return {"path": directory, "hash": "md5", "md5": add_to_cache(json.dumps(listing), ".dir")}


def write_run(caption="a dog", ciders=None, **settings):
    """A finished run with a CIDEr for each beam size in `ciders`. It predicts `caption` for the first image."""
    ciders = ciders or {3: 0.5}
    scores = {f"val-beam{size}": {"CIDEr": cider} for size, cider in ciders.items()}
    settings = {"dataset": "shapes", "decoder": "lstm", "seed": 0, "decode": {"beam_sizes": [*ciders]}} | settings
    references = write_output("data/references", {"val": REFERENCES})
    model = write_output("data/model", {"model": settings})
    predictions = write_output("data/predictions", dict.fromkeys(scores, REFERENCES | {"1": caption}))
    stages = {
        "prepare": {"outs": [references]},
        "package": {"outs": [model], "params": {"params.yaml": settings}},
        "decode": {"deps": [model], "outs": [predictions]},
        "score": {"deps": [references, predictions], "outs": [write_output("metrics/scores", scores)]},
    }
    pipeline = {name: {"cmd": "true", "outs": [stage["outs"][0]["path"]]} for name, stage in stages.items()}
    pipeline["score"]["outs"] = [{"metrics/scores": {"cache": False}}]
    write_file("dvc.yaml", yaml.dump({"stages": pipeline}))
    locked = {name: {"cmd": "true"} | stage for name, stage in stages.items()}
    write_file("dvc.lock", yaml.dump({"schema": "2.0", "stages": json.loads(json.dumps(locked))}))


def record_experiment(name):
    before = experiments()
    record_run()
    [(recorded_name, commit)] = experiments().items() - before.items()
    git("update-ref", "-d", experiment_ref(resolve_commit("HEAD"), recorded_name))
    git("update-ref", experiment_ref(resolve_commit("HEAD"), name), commit)
    return commit


def list_rows(cutline, *arguments):
    status, output, _ = cutline("runs", "--format", "csv", *arguments)
    assert status == 0
    return {row["Run"]: row for row in csv.DictReader(output.splitlines())}


def test_an_experiment_holds_untracked_and_staged_code_and_the_report_names_it():
    write_run()
    commit_all()
    for path in (NEW_DECODER, "src/cutline/extra/new.py", "src/__pycache__/a.pyc", "notes.txt", "staged.py"):
        write_file(path, "# New.\n")
    write_file("src/cutline/models/decoders/lstm.py", "# Edited.\n")
    git("add", "staged.py")
    write_run(decoder="new")
    status = git("status", "--short")
    record_run()
    added = git("diff", "-z", "--name-only", "--diff-filter=A", "HEAD", experiments()["repro-1"]).split("\0")[:-1]
    assert added == ["src/cutline/extra/new.py", NEW_DECODER, "staged.py"]
    assert git("status", "--short") == status
    assert repeat.list_changed_code() == ["src/cutline/extra/", "src/cutline/models/decoders/lstm.py", NEW_DECODER]


def test_queued_seeds_get_untracked_code(monkeypatch):
    write_file(NEW_DECODER, "")
    calls = []
    monkeypatch.setattr(seeds, "_changes", lambda assignments: [])
    monkeypatch.setattr(seeds, "_dvc", lambda *arguments, check=True: calls.append(arguments))
    with pytest.raises(CutlineError, match="did not finish"):
        seeds.run_seeds("new", "0", [])
    assert f"--copy-paths={NEW_DECODER}" in calls[0]


def test_runs_names_the_experiments_that_gc_made_unrestorable(cutline):
    for name in ("lstm", "transformer"):
        write_run(name, decoder=name)
        record_experiment(name)
    assert cutline("runs")[2] == ""
    command("dvc", "gc", "--workspace", "--force")
    assert "DVC's cache lacks their outputs: lstm. " in cutline("runs")[2]
    assert "lacks data/predictions/val-beam3.json of lstm" in cutline("compare", "lstm", "transformer")[0]

    get_cache_path(hashlib.md5(Path("data/model/model.json").read_bytes()).hexdigest()).unlink()
    assert "outputs: lstm, transformer. " in cutline("runs")[2]


def test_compare_refuses_workspace_predictions_that_dvc_lock_does_not_record(cutline):
    write_run("a dog")
    commit_all()
    write_run("a dog runs on grass", {3: 0.9}, decoder="transformer")
    result = json.loads(cutline("compare", "HEAD", "workspace", "--json", "--no-meteor")[1])
    assert [(item["a"], item["b"]) for item in result["gained"]] == [("a dog", "a dog runs on grass")]
    git("checkout", "--", ".")
    assert "data/predictions in the workspace does not match dvc.lock" in cutline("compare", "HEAD", "workspace")[0]
    write_file("metrics/scores/val-beam3.json", '{"CIDEr": 0.9}')
    assert "workspace is not a finished run" in cutline("compare", "HEAD", "workspace")[0]


def test_each_run_is_scored_with_the_decoding_of_its_saved_model(cutline):
    write_run(ciders={3: 0.3, 5: 0.5})
    record_experiment("default")
    assert "Run (val-beam3)" in cutline("runs")[1]
    write_run(ciders={2: 0.2, 5: 0.6})
    record_experiment("wide")
    rows = list_rows(cutline)
    assert [(row["decoding"], row["CIDEr"]) for row in rows.values()] == [("beam3", "0.3"), ("beam5", "0.6")]
    assert list_rows(cutline, "--scores", "val-beam5")["default"]["CIDEr"] == "0.5"
    assert json.loads(cutline("compare", *rows, "--json", "--no-meteor")[1])["decodings"] == ["beam3", "beam5"]
    assert "The choices are: val-beam2, val-beam5" in cutline("compare", *rows, "--scores", "val-beam3")[0]


def test_a_comparison_names_its_data_and_how_the_systems_differ(cutline):
    write_run(train={"init_from": "/home/me/small"})
    record_experiment("a")
    write_run(decoder="transformer", train={"init_from": "/home/me/large"})
    record_experiment("b")
    context = "Scored on the val split of shapes, with the decoding beam3."
    assert context in cutline("compare", "a", "b", "--no-meteor", "--format", "latex")[1]
    output = cutline("compare", "a", "b", "--no-meteor", "--html", "page.html")[1]
    assert context in output
    assert ["decoder", "lstm", "transformer"] in [line.split() for line in output.splitlines()]
    page = Path("page.html").read_text("utf-8")
    assert context in page
    assert "<th>train.init_from</th><td>PATH_TO/small</td><td>PATH_TO/large</td>" in page


def test_experiments_with_one_name_on_different_commits_are_all_listed(cutline):
    write_run(ciders={3: 0.1})
    older = record_experiment("v")
    git("commit", "--quiet", "--allow-empty", "--message", "Another baseline")
    write_run(ciders={3: 0.2}, decoder="transformer")
    newer = record_experiment("v")
    assert {name: row["CIDEr"] for name, row in list_rows(cutline).items()} == {f"v@{older[:7]}": "0.1", "v": "0.2"}
    assert cutline("compare", f"v@{older[:7]}", "v", "--no-meteor")[0] == 0
    git("commit", "--quiet", "--allow-empty", "--message", "A third baseline")
    assert set(list_rows(cutline)) == {f"v@{older[:7]}", f"v@{newer[:7]}"}
    assert "several experiments are named v" in cutline("runs", "v")[0]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("metrics/scores/val-beam3.json", CONFLICT),
        ("metrics/scores/val-beam3.json", "[0.5]"),
        ("dvc.lock", f"stages:\n{CONFLICT}"),
        ("dvc.lock", "text"),
    ],
)
def test_a_commit_with_a_damaged_file_is_named_and_breaks_no_other_run(cutline, path, text):
    write_run()
    write_file(path, text)
    damaged = commit_all()
    write_run(decoder="transformer")
    record_run()
    assert list(list_rows(cutline)) == ["repro-1"]
    assert f"Left out {damaged}: {path} is not" in cutline("runs")[2]
    assert f"cannot read the run HEAD: {path} is not" in cutline("compare", "HEAD", "workspace")[0]


def test_the_version_of_a_clone_is_that_of_its_pyproject(tmp_path, monkeypatch):
    monkeypatch.setattr(repeat, "version", lambda name: "0.1.0")
    monkeypatch.setattr(repeat, "CODE", tmp_path / "src/cutline")
    assert repeat.get_versions()["cutline"] == "0.1.0"
    write_file("pyproject.toml", '[project]\nname = "cutline"\nversion = "9.9.9"\n')
    assert repeat.get_versions()["cutline"] == "9.9.9"


@pytest.mark.parametrize(("verified", "expected"), [([], True), ([{"url": "images.zip"}], False)])
def test_the_command_has_a_data_dir_unless_the_data_was_downloaded(verified, expected):
    write_file("data/source/receipt.json", json.dumps({"verified": verified}))
    assert ("-S data_dir=PATH_TO/DATA" in repeat.command({"dataset": "flickr8k"})) == expected
