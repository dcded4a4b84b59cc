"""What someone needs to repeat a run: its commit, its changes to the code, the versions, and a command."""

import json
import os
import platform
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from cutline.files import read_json
from cutline.project.data_dir import SOURCE
from cutline.project.git import SOURCE_PATHS, git, list_untracked_sources, resolve_commit
from cutline.project.library import CODE
from cutline.project.recipes import compose
from cutline.report.paths import PLACEHOLDER, mask_absolute_paths

LIBRARIES = ("cutline", "torch", "timm", "accelerate", "pillow", "dvc", "pycocoevalcap")


def describe_commit() -> str:
    name = os.environ.get("DVC_EXP_NAME")
    return (resolve_commit("HEAD") or "none") + (f" (experiment {name})" if name else "")


def list_changed_code() -> list[str]:
    """The source paths that differ from HEAD, untracked ones included."""
    if not resolve_commit("HEAD"):
        return []
    modified = git("diff", "-z", "--name-only", "--relative", "HEAD", "--", *SOURCE_PATHS).split("\0")[:-1]
    return sorted({*modified, *list_untracked_sources()})


def get_versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    # The metadata of an editable install keeps the version that the clone had when it was installed.
    if CODE.parent.name == "src" and (pyproject := CODE.parents[1] / "pyproject.toml").exists():
        project = tomllib.loads(pyproject.read_text("utf-8")).get("project", {})
        if project.get("name") == "cutline":
            versions["cutline"] = project["version"]
    return versions


def command(settings: Mapping[str, Any]) -> str:
    """`settings` has those sections of params.yaml, and those entries of its tables, that the run used."""
    changes = [f"{key}={_written(value)}" for key, value in _differences(mask_absolute_paths(settings), compose(), "")]
    if _was_data_given():
        changes.append(f"data_dir={PLACEHOLDER}/DATA")
    lines = ["cutline init again", *(f"-S {shlex.quote(change)}" for change in changes)]
    return " \\\n  ".join(lines) + "\ncd again && dvc repro"


def _was_data_given() -> bool:
    """Whether the run read `data_dir`: the `download` stage neither verified an archive nor generated scenes."""
    return not read_json(SOURCE / "receipt.json").get("verified") and not (SOURCE / "scenes.json").exists()


def _differences(values: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        default = defaults.get(key, ...)
        # Part of an entry cannot be taken away by -S, so an entry that lacks one is given whole.
        if isinstance(value, dict) and isinstance(default, dict) and (not prefix or default.keys() <= value.keys()):
            yield from _differences(value, default, f"{prefix}{key}.")
        elif value != default:
            yield prefix + key, value


def _written(value: object) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"(?!(?i:null|true|false)$)[a-zA-Z/][\w/.-]*", value)
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
