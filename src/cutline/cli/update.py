"""`cutline update`."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

from typer import Argument

from cutline.errors import say


def update(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path()) -> None:
    """Fit a project to the installed Cutline, after an upgrade."""
    from cutline.project.update import update_project

    with chdir(folder.expanduser()):
        update_project()
    say("The project fits this Cutline. Commit what `git status` shows; `dvc status` shows what would run again.")
