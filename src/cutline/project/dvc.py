"""Reading DVC's files, and the one place that relies on its private API and formats."""

import hashlib
import json
import os
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cutline.errors import CutlineError
from cutline.project.git import git, resolve_commit
from cutline.settings import Params, load_yaml

PARAMS, PIPELINE, LOCK = Path("params.yaml"), Path("dvc.yaml"), Path("dvc.lock")


class ExperimentRef(NamedTuple):
    name: str
    baseline: str  # The commit that was HEAD when it ran.
    commit: str


def experiment_ref(baseline: str, name: str) -> str:
    return f"refs/exps/{baseline[:2]}/{baseline[2:]}/{name}"


def list_experiment_refs() -> list[ExperimentRef]:
    """Oldest first. DVC allows one name on several baselines."""
    lines = git("for-each-ref", "--sort=committerdate", "--format=%(refname) %(objectname)", "refs/exps").splitlines()
    refs = [(ref.split("/"), commit) for ref, commit in map(str.split, lines)]
    return [
        ExperimentRef(name=parts[4], baseline=parts[2] + parts[3], commit=commit)
        for parts, commit in refs
        if len(parts) == 5 and len(parts[2]) == 2
    ]


def experiments() -> dict[str, str]:
    """Each experiment's commit by a unique name, oldest first.

    As in DVC, a name that several experiments share means the one whose baseline is HEAD. The others are NAME@COMMIT.
    """
    refs, head = list_experiment_refs(), resolve_commit("HEAD")
    name_counts = Counter(ref.name for ref in refs)
    return {
        ref.name if name_counts[ref.name] == 1 or ref.baseline == head else f"{ref.name}@{ref.commit[:7]}": ref.commit
        for ref in refs
    }


def in_experiment() -> bool:
    """Whether `dvc exp run` started this stage."""
    return "DVC_EXP_BASELINE_REV" in os.environ


def locked_stages(text: str) -> dict[str, Any]:
    lock = load_yaml(text, LOCK) or {}
    stages = lock.get("stages", {}) if isinstance(lock, dict) else None
    if not isinstance(stages, dict) or not all(isinstance(stage, dict) for stage in stages.values()):
        raise CutlineError(f"{LOCK} is not a mapping of stages.")
    return stages


def hash_directory(files: Mapping[str, bytes]) -> str:
    """The hash that dvc.lock records for a directory with these relative paths and contents."""
    listing = [{"md5": hashlib.md5(files[name]).hexdigest(), "relpath": name} for name in sorted(files)]
    return hashlib.md5(json.dumps(listing).encode()).hexdigest() + ".dir"


def declared(stage: str, params: Params) -> tuple[list[Path], list[Path]]:
    """The dependencies and the outputs of a stage in dvc.yaml, with their `${names}` filled in."""
    pipeline = load_yaml(PIPELINE.read_bytes(), PIPELINE) if PIPELINE.exists() else {"stages": {}}
    variables = [item for item in pipeline.get("vars", ()) if isinstance(item, dict)]
    names, entry = Params(dict(ChainMap(params.values, *variables))), pipeline["stages"].get(stage, {})

    def paths(*keys: str) -> list[Path]:
        texts = [item if isinstance(item, str) else next(iter(item)) for key in keys for item in entry.get(key, ())]
        return [Path(re.sub(r"\$\{(.+?)\}", lambda name: str(names.get(name[1], object)), text)) for text in texts]

    return paths("deps"), paths("outs", "metrics", "plots")


def cache_folder() -> str:
    from dvc.repo import Repo

    with Repo() as repo:
        return repo.cache.local_cache_dir


def find_uncached(hashes: Iterable[str]) -> set[str]:
    """The output hashes that DVC's cache lacks. A directory is cached only if each of its files is."""
    from dvc.repo import Repo

    with Repo() as repo:

        def is_cached(md5: str) -> bool:
            path = Path(repo.cache.local.oid_to_path(md5))
            if not path.exists():
                return False
            return not md5.endswith(".dir") or all(is_cached(file["md5"]) for file in json.loads(path.read_bytes()))

        return {md5 for md5 in set(hashes) if not is_cached(md5)}


def read_committed_output(commit: str, path: str) -> bytes | None:
    """The output file that `commit` records at `path`, or None if neither DVC's cache nor its remote has it."""
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException
    from dvc_data.index.index import DataIndexDirError

    try:
        return DVCFileSystem(rev=commit).read_bytes(path)
    except (DvcException, DataIndexDirError, FileNotFoundError):
        return None


def last_output(path: Path) -> Path | None:
    """The file that was last at `path`. DVC deletes it before its stage runs, but still has it in its cache."""
    stages = locked_stages(LOCK.read_text("utf-8")) if LOCK.exists() else {}
    for output in (output for stage in stages.values() for output in stage.get("outs", ())):
        if output["path"] == path.as_posix():
            from dvc.repo import Repo

            with Repo() as repo:
                cached = Path(repo.cache.local.oid_to_path(output["md5"]))
            return cached if cached.exists() else None
    return None
