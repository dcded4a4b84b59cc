"""Keeping a run of `dvc repro` as an experiment, since the next variant replaces it in the workspace."""

import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from cutline.errors import say
from cutline.project.dvc import LOCK, PARAMS, experiment_ref, in_experiment, list_experiment_refs
from cutline.project.git import git, list_untracked_sources, resolve_commit
from cutline.project.runs import WORKSPACE, kept_runs, read_run

IDENTITY = ("-c", "user.name=Cutline", "-c", "user.email=cutline@localhost")


def record_run() -> None:
    """`dvc exp save` cannot run inside a stage, so this writes the same commit and ref. No file changes."""
    if in_experiment() or not (run := read_run(WORKSPACE)).settings:
        return
    if not (head := resolve_commit("HEAD")):
        return say("This run is not kept for `cutline runs`, as git has no commit here.")
    if run in kept_runs():
        return
    taken = {ref.name for ref in list_experiment_refs()}
    name = next(name for number in count(1) if (name := f"repro-{number}") not in taken)
    with tempfile.TemporaryDirectory() as scratch:
        # A copy of the user's index also holds the files that are staged and not committed yet.
        index = shutil.copy2(git("rev-parse", "--git-path", "index").rstrip("\n"), scratch)
        staging = partial(git, GIT_INDEX_FILE=index, GIT_LITERAL_PATHSPECS="1")
        staging("add", "--update")
        staging("add", "--", *list_untracked_sources())
        staging("add", "--force", "--", str(LOCK), str(PARAMS), "metrics/scores", *_plots())
        tree = staging("write-tree").strip()
    commit = git(*IDENTITY, "commit-tree", "--no-gpg-sign", tree, "-p", head, "-m", f"Keep the run {name}").strip()
    git("update-ref", experiment_ref(head, name), commit)
    say(f"Kept this run as the experiment {name}. `cutline runs` shows it beside the others.")


def _plots() -> list[str]:
    return [path for name in ("curves.csv", "details.json", "speed.json") if Path(path := f"metrics/{name}").exists()]
