"""Writing Cutline's part of a project, and keeping the user's."""

import re
from itertools import count
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError, say, some
from cutline.files import digest, read_json, replacing, write_json
from cutline.project.dvc import PARAMS, PIPELINE
from cutline.project.git import git
from cutline.project.library import CLONE, CODE, HASHES, package_hashes
from cutline.project.migration import migrate
from cutline.project.recipes import add_new_settings
from cutline.settings import Params, dump_yaml, load_yaml

LINKS = "hardlink,reflink,copy"  # DVC links an output into its cache only where hardlink comes first.
WRITTEN = HASHES / "written.json"  # A hash of each file as Cutline wrote it.


def pipeline_files() -> dict[str, str]:
    """The text of dvc.yaml and of each stage script, for a project."""
    source = CODE.parents[1] if CODE.parent.name == "src" else CODE.with_name("cutline_project")
    pipeline = (source / PIPELINE).read_text("utf-8")
    files = {f"stages/{path.name}": path.read_text("utf-8") for path in sorted(source.glob("stages/*.py"))}
    return files | {PIPELINE.name: re.sub(r"(?m)^  - code: \S+", f"  - code: {HASHES}", pipeline)}


def write_pipeline(files: dict[str, str]) -> None:
    for name, text in (files | {str(HASHES / name): value for name, value in package_hashes().items()}).items():
        _write(Path(name), text)
    write_json(WRITTEN, {name: digest(text) for name, text in files.items()})


def update_project() -> None:
    """Bring the project in the current folder up to the installed Cutline. In a clone, git has done most of that."""
    if not (PARAMS.exists() and PIPELINE.exists() and Path("stages/check.py").exists()):
        raise CutlineError(f"{Path.cwd()} is not a Cutline project. `cutline init` makes one.")
    Params.read(PARAMS)
    if not CLONE.exists():
        files = pipeline_files()
        files[PIPELINE.name] = _with_users_entries(files[PIPELINE.name])
        for name, text in files.items():
            _keep_if_edited(Path(name), text)
        if not WRITTEN.exists():  # Two more files of Cutline 0.1.
            Path("metrics/scores/.gitkeep").unlink(missing_ok=True)
            config = Path(".dvc/config")
            _write(config, config.read_text("utf-8").replace("reflink,hardlink,copy", LINKS))
        write_pipeline(files)
    if added := add_new_settings(PARAMS):
        say(f"Added to {PARAMS}: {some(added, 20)}.")
    migrate()


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def _with_users_entries(text: str) -> str:
    """A new dvc.yaml, with the stages, variables, plots and the like that the user added to the present one."""
    old, new = (load_yaml(content, PIPELINE, editable=True) for content in (PIPELINE.read_bytes(), text))
    for name, stage in old.pop("stages", {}).items():
        if name in new["stages"] and f"stages/{name}.py" not in str(stage.get("cmd")):
            raise CutlineError(f"Cutline needs the name of your stage {name} in {PIPELINE}. Rename yours.")
        new["stages"].setdefault(name, stage)
    if not WRITTEN.exists():  # Cutline 0.1 wrote two paths of the machine here.
        old["vars"] = [item for item in old.get("vars", ()) if _entry_name(item) not in (["code"], ["python"])]
    for section, entries in old.items():
        if isinstance(entries, list) and section in new:
            names = [*map(_entry_name, entries)]
            new[section] = [*(entry for entry in new[section] if _entry_name(entry) not in names), *entries]
        else:
            new[section] = entries
    return text if load_yaml(dump_yaml(new), PIPELINE) == load_yaml(text, PIPELINE) else dump_yaml(new)


def _entry_name(entry: Any) -> object:
    return list(entry) if isinstance(entry, dict) else entry


def _keep_if_edited(path: Path, new: str) -> None:
    if not path.exists() or (present := path.read_text("utf-8", "replace")) == new:
        return
    if WRITTEN.exists():
        written = read_json(WRITTEN).get(path.as_posix())
    else:  # Cutline 0.1 kept no hashes, but committed what it wrote.
        first = git("log", "--max-parents=0", "--grep=^Start a Cutline project", "--format=%H", check=False).strip()
        written = first and digest(git("show", f"{first}:./{path.as_posix()}", check=False))
    if digest(present) != written:
        copies = (path.with_name(f"{path.name}.yours{number or ''}") for number in count())
        (copy := next(copy for copy in copies if not copy.exists())).write_bytes(path.read_bytes())
        added = " The stages that you added are in the new one too." if path == PIPELINE else ""
        say(f"You had changed {path}, so your version is kept as {copy}.{added}")
