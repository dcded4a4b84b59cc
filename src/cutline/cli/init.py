"""`cutline init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cutline.cli.options import Assignments
from cutline.errors import say


def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    recipe: Annotated[str, Option(metavar="NAME", help="See `cutline recipe`.")] = "default",
    assignments: Assignments = None,
) -> None:
    """Make a new project, ready for `dvc repro`."""
    from cutline.project.init import create_project

    create_project(folder.expanduser(), recipe, assignments or [])
    say(f"Made {folder}. Run `dvc repro` there.")
