"""What a command that may be run anywhere takes from the project that it is run in."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cutline.errors import CutlineError
from cutline.project.data_dir import data_folder
from cutline.project.dvc import PARAMS
from cutline.runtime import Runtime
from cutline.settings import Params


def _params() -> Params | None:
    return Params.read(PARAMS) if PARAMS.exists() and Path("stages/score.py").exists() else None


def current_runtime() -> Runtime:
    """Inside a project, its own; so that SPICE finds what the pipeline has downloaded."""
    return params.get("runtime", Runtime) if (params := _params()) else Runtime()


def params_for(data: Path) -> Params | None:
    """The project's settings, if `data` is the folder that it reads."""
    if params := _params():
        with suppress(CutlineError):
            return params if data_folder(params).samefile(data) else None
    return None


def photo_paths(ids: Sequence[str]) -> list[str]:
    """Where the workspace has each of these photos; an empty path for one that it lacks."""
    from cutline.project.paths import read_photos

    with suppress(CutlineError, FileNotFoundError):
        photos = read_photos(_params())
        paths = dict(zip(photos.ids, photos.paths, strict=True))
        return [paths.get(id, "") for id in ids]
    return []
