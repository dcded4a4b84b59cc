"""Running one variant with several seeds, through DVC's queue."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cutline.errors import CutlineError, say, some
from cutline.project.checks import check_settings
from cutline.project.data_dir import is_given
from cutline.project.dvc import PARAMS, cache_folder, experiments, list_experiment_refs
from cutline.project.git import list_untracked_sources
from cutline.project.paths import NO_MODEL
from cutline.project.recipes import assign, leaves
from cutline.project.runs import read_run
from cutline.settings import Params

MOST = 100


def run_seeds(name: str, seeds: str, assignments: Sequence[str]) -> None:
    """The runs go one after another, so that all but the first find the features in DVC's cache."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise CutlineError(f"the name {name!r} may hold only letters, digits, _ and -.")
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", seeds := seeds.replace(" ", "")) or seeds.count(",") >= MOST:
        raise CutlineError(f"--seeds takes up to {MOST} whole numbers with commas between, such as 0,1,2.")
    if not PARAMS.exists():
        raise CutlineError(f"there is no {PARAMS} here. Run this inside a project.")
    names = {f"{name}-seed{seed}": seed for seed in map(int, seeds.split(","))}
    if taken := sorted(names.keys() & {ref.name for ref in list_experiment_refs()}):
        raise CutlineError(f"{some(taken)} exists. Choose other --seeds or another name, or `dvc exp remove` it.")
    if not (cache := cache_folder()).isascii():  # DVC's worker would die, and DVC would wait for it for ever.
        raise CutlineError(
            f"DVC's queue cannot use a cache whose path is not in ASCII: {cache}. Move the project, "
            "or link to that folder from a path that is and give the link to `dvc cache dir --local`."
        )
    changes = _changes(assignments)
    # A queued run starts from the tracked files, which lack a new decoder until it is added to git.
    copy_options = [f"--copy-paths={path}" for path in list_untracked_sources()]
    for run, seed in names.items():
        _dvc("exp", "run", "--queue", "--name", run, *copy_options, *changes, "-S", f"seed={seed}")
    _dvc("exp", "run", "--run-all", "--jobs", "1", check=False)
    if failed := [run for run in names if run not in experiments() or not read_run(run).settings]:
        raise CutlineError(f"{some(failed)} did not finish. `dvc queue logs {failed[0]}` says why.")
    say(f"Done. `cutline runs` shows {name} as one row, and `cutline compare` takes that name.")


def _changes(assignments: Sequence[str]) -> list[str]:
    """DVC's arguments for these settings, checked before anything is queued."""
    before, params = dict(leaves(Params.read(PARAMS).values)), Params.read(PARAMS)
    assign(params.values, assignments)
    if params.values["seed"] != before["seed",]:
        raise CutlineError("give the seeds with --seeds, and not with -S.")
    plan = check_settings(params)
    # A queued run has a folder of its own, without the files that git ignores.
    if is_given(plan.dataset, plan.settings.data_dir):
        params.values["data_dir"] = str(Path(plan.settings.data_dir).absolute())
    if Path(plan.settings.train.init_from) != NO_MODEL:
        params.values["train"]["init_from"] = str(Path(plan.settings.train.init_from).absolute())
    changed = [(key, value) for key, value in leaves(params.values) if key not in before or before[key] != value]
    return [
        part for key, value in changed for part in ("-S", f"++{'.'.join(key)}={json.dumps(value, ensure_ascii=False)}")
    ]


def _dvc(*arguments: str, check: bool = True) -> None:
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}  # The queue calls `dvc`.
    if subprocess.run([sys.executable, "-m", "dvc", *arguments], env=os.environ | path).returncode and check:
        raise CutlineError("DVC could not queue the run, for the reason above. `dvc queue status` shows what it holds.")
