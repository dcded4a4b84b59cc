"""New projects: a git and DVC repository whose stages run on the installed Cutline."""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from cutline.errors import CutlineError
from cutline.files import require_empty
from cutline.project.checks import check_settings
from cutline.project.data_dir import DEFAULT_DATA_DIR
from cutline.project.dvc import PARAMS
from cutline.project.git import git
from cutline.project.paths import NO_MODEL
from cutline.project.recipes import compose, write_params
from cutline.project.update import LINKS, pipeline_files, write_pipeline
from cutline.settings import Params, dump_yaml, load_yaml

FILES = {
    ".dvc/config": f'[core]\n    analytics = false\n    check_update = false\n[cache]\n    type = "{LINKS}"\n',
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvcignore": "__pycache__/\n",
    ".gitignore": "__pycache__/\n.venv/\n/data/\n/checkpoints/\n/logs/\n/dvc_plots/\n",
}


def create_project(folder: Path, recipe: str, assignments: Sequence[str]) -> None:
    require_empty(folder)
    values = compose(recipe, assignments)
    # DVC reads paths from the project's folder, and never expands ~.
    for section, key, default in ((values, "data_dir", DEFAULT_DATA_DIR), (values["train"], "init_from", NO_MODEL)):
        if isinstance(section[key], str) and section[key] not in (default.as_posix(), ""):
            if not (path := Path(section[key]).expanduser().resolve()).is_dir():
                raise CutlineError(f"{key} is {path}, which is not a folder.")
            if folder.resolve().is_relative_to(path):
                raise CutlineError(f"the project cannot lie inside its {key}, {path}. Choose a folder outside it.")
            section[key] = str(path)
    check_settings(Params(load_yaml(dump_yaml(values), PARAMS)))
    git("--version")

    for name in (".dvc", "metrics/scores"):  # `dvc metrics show` warns of a folder that is missing.
        (folder / name).mkdir(parents=True)
    with chdir(folder):
        for name, text in FILES.items():
            Path(name).write_text(text)
        write_params(PARAMS, values)
        write_pipeline(pipeline_files())
        git("init", "--quiet", "--initial-branch=main")
        # `dvc exp run` commits too, so a missing identity is filled in for this repository and not for one command.
        for key, value in {"user.name": "Cutline", "user.email": "cutline@localhost"}.items():
            if not git("config", key, check=False).strip():
                git("config", key, value)
        git("add", "--all")
        git("commit", "--quiet", "--message", f"Start a Cutline project from the {recipe} recipe")
