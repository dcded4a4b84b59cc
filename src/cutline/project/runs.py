"""The runs of a project: its workspace, its DVC experiments and its commits."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cutline.errors import CutlineError, say, some
from cutline.files import digest
from cutline.project.dvc import experiments, find_uncached, hash_directory, locked_stages, read_committed_output
from cutline.project.git import git, resolve_commit
from cutline.project.recipes import leaves
from cutline.settings import unknown

WORKSPACE = "workspace"
SCORES_FILE = TypeAdapter(dict[str, float])


@dataclass(frozen=True)
class Run:
    """All but its scores are as dvc.lock recorded them, and are empty where that holds another run or part of one."""

    name: str = field(compare=False)
    scores: dict[str, dict[str, float]]  # By the name of the scores file.
    settings: dict[str, Any] = field(default_factory=dict)  # By dotted key.
    data: str = ""  # A hash of the photos, their splits and their captions.
    references: str = ""  # A hash of what it was scored against.
    code: str = ""  # A hash of the code, and of any model that it started from.
    outputs: dict[str, str] = field(default_factory=dict)  # The hash of each output that DVC caches, by path.
    commit: str = field(default="", compare=False)  # Empty for the workspace.
    parse_error: str = ""  # Why its dvc.lock or a scores file cannot be read. It then has no scores.


def _as_recorded(stages: dict[str, Any], scores: dict[str, str]) -> dict[str, Any]:
    """The fields of a `Run`, from the stages that led to these scores files."""
    outputs = {out["path"]: (name, out.get("md5")) for name, stage in stages.items() for out in stage.get("outs", ())}
    scores_hash = hash_directory({name: text.encode() for name, text in scores.items()})
    if outputs.get("metrics/scores") != ("score", scores_hash):
        return {}
    used, given = ["score"], {}
    for name in used:
        for dependency in stages[name].get("deps", ()):
            path = dependency["path"]
            maker, md5 = outputs.get(path) or outputs.get(posixpath.dirname(path), ("check", None))
            if maker == "check":
                given[path] = dependency.get("md5")
            elif path in outputs and md5 != dependency.get("md5"):  # A file in an output folder has no hash to match.
                return {}
            elif maker not in used:
                used.append(maker)
    recorded = [stage.get("params", {}).get("params.yaml", {}) for name, stage in stages.items() if name in used]
    settings = {".".join(key): value for values in recorded for key, value in leaves(values)}
    given.pop(Path(str(settings.get("data_dir"))).as_posix(), None)
    tables = (outputs.get(f"data/{name}.parquet") for name in ("images", "captions"))
    hashed = {"data": [*tables], "references": outputs.get("data/references"), "code": sorted(map(str, given.values()))}
    cached = {path: md5 for path, (maker, md5) in outputs.items() if md5 and maker in used and path.startswith("data/")}
    return {"settings": settings, "outputs": cached} | {key: digest(repr(value)) for key, value in hashed.items()}


def read_run(name: str, other_names: Sequence[str] = ()) -> Run:
    """`name` is an experiment, a git revision or `workspace`. An error offers `other_names` too."""
    if name == WORKSPACE:
        paths = [*Path("metrics/scores").glob("*.json"), *Path().glob("dvc.lock")]
        return _parse_run(name, "", {path.as_posix(): path.read_text("utf-8", "replace") for path in paths})
    known = experiments()
    if commit := known.get(name) or resolve_commit(name):
        return _read_commit(name, commit)
    if qualified_names := [other for other in known if other.rpartition("@")[0] == name]:
        raise CutlineError(f"several experiments are named {name}. Choose one of {', '.join(qualified_names)}.")
    raise unknown("experiment or revision", name, dict.fromkeys([*other_names, WORKSPACE, "HEAD", *known]))


def _read_commit(name: str, commit: str) -> Run:
    paths = git("ls-tree", "-z", "--name-only", commit, "metrics/scores/", "dvc.lock").split("\0")[:-1]
    return _parse_run(name, commit, {path: git("show", f"{commit}:./{path}") for path in paths})


def _parse_run(name: str, commit: str, files: dict[str, str]) -> Run:
    """A damaged file is not raised as an error: git's history keeps it for good, and it concerns only this run."""
    texts = {Path(path).name: text for path, text in sorted(files.items()) if path.endswith(".json")}
    scores = {}
    for file_name, text in texts.items():
        try:
            scores[Path(file_name).stem] = SCORES_FILE.validate_json(text)
        except ValidationError:
            return Run(name, {}, parse_error=f"metrics/scores/{file_name} is not a JSON object of scores.")
    try:
        recorded = _as_recorded(locked_stages(files.get("dvc.lock", "")), texts) if texts else {}
    except CutlineError as error:
        return Run(name, {}, parse_error=str(error))
    return Run(name, scores, commit=commit, **recorded)


def kept_runs() -> list[Run]:
    """The experiments, and the commits that changed the scores."""
    commits = git("log", "--reverse", "--format=%h", "--", "metrics/scores", check=False).split()
    named_commits = [*experiments().items(), *((commit, commit) for commit in commits)]
    return [_read_commit(name, commit) for name, commit in named_commits]


def finished_runs() -> list[Run]:
    runs = [*kept_runs(), read_run(WORKSPACE)]
    for run in runs:
        if run.parse_error:
            say(f"Left out {run.name}: {run.parse_error}")
    if unfinished := [run.name for run in runs if run.scores and not run.settings]:
        say(f"Left out, as unfinished runs that hold another run's scores: {some(unfinished)}.")
    return [run for run in runs if run.settings]


def require_finished(run: Run) -> None:
    if run.parse_error:
        raise CutlineError(f"cannot read the run {run.name}: {run.parse_error}")
    if not run.settings:
        remedy = "`dvc repro` finishes it." if run.name == WORKSPACE else "`cutline runs` lists those that are."
        raise CutlineError(f"{run.name} is not a finished run. {remedy}")


def list_unrestorable(runs: Sequence[Run]) -> list[str]:
    """The names of the experiments and commits among `runs` that have an output which DVC's cache lacks."""
    kept = [run for run in runs if run.commit]
    hashes = [md5 for run in kept for md5 in run.outputs.values()]
    uncached = find_uncached(hashes) if hashes else set()
    return [run.name for run in kept if uncached.intersection(run.outputs.values())]


def copy_predictions(runs: Sequence[tuple[Run, str]], output_directory: Path) -> tuple[list[Path], Path]:
    """Copy each run's predictions for its scores name, such as val-beam3, and the references that they must share."""
    paths, references = [], output_directory / "references.json"
    for index, (run, scores_name) in enumerate(runs):
        if scores_name not in run.scores:
            raise unknown(f"scores file of {run.name},", scores_name, run.scores)
        own_references = _read_output(run, "data/references", f"{scores_name.partition('-')[0]}.json")
        if index and own_references != references.read_bytes():
            raise CutlineError(
                f"{runs[0][0].name} and {run.name} were scored on different images or references, "
                "so they cannot be paired."
            )
        references.write_bytes(own_references)
        paths.append(output_directory / f"{index}.json")
        paths[-1].write_bytes(_read_output(run, "data/predictions", f"{scores_name}.json"))
    return paths, references


def _read_output(run: Run, directory: str, file_name: str) -> bytes:
    """A file of an output directory, in the version that the run's dvc.lock records."""
    if not run.commit:
        paths = filter(Path.is_file, Path(directory).rglob("*"))
        files = {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
        if hash_directory(files) != run.outputs.get(directory):
            raise CutlineError(
                f"{directory} in the workspace does not match dvc.lock, so it is not this run's. "
                "Run `dvc checkout` to restore it."
            )
        return files[file_name]

    if (content := read_committed_output(run.commit, f"{directory}/{file_name}")) is None:
        raise CutlineError(
            f"DVC's cache lacks {directory}/{file_name} of {run.name}. Fetch it from a remote, or repeat that run."
        )
    return content
