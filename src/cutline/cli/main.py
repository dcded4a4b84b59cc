"""The `cutline` command. Each command imports the library as it runs, so that help and errors come at once."""

import gc
import io
import sys

import typer

from cutline.cli.caption import caption
from cutline.cli.compare import compare
from cutline.cli.ensemble import ensemble
from cutline.cli.evaluate import evaluate
from cutline.cli.export import export
from cutline.cli.init import init
from cutline.cli.recipe import recipe
from cutline.cli.runs import runs
from cutline.cli.score import score
from cutline.cli.seeds import seeds
from cutline.cli.serve import serve
from cutline.cli.update import update
from cutline.errors import as_command

app = typer.Typer(
    help="Train, compare and ship image captioners.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (init, update, recipe, caption, evaluate, score, seeds, runs, compare, ensemble, export, serve):
    app.command()(command)


def main() -> None:
    # Python would spend a second searching torch's modules for garbage, as they are imported.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would write a redirected caption in its code page.
    with as_command():
        app()
