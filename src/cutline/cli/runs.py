"""`cutline runs`."""

from typing import Annotated

from typer import Argument, Option

from cutline.cli.options import Scores, TableFormat


def runs(
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Only these rows, in this order.")] = None,
    scores: Scores = None,
    metrics: Annotated[str, Option(metavar="LIST", help="Only these columns, such as BLEU-4,CIDEr.")] = "",
    format: TableFormat = "table",
) -> None:
    """Print one row for each variant that this project has run, with the mean and spread of its seeds."""
    from cutline.project.variants import runs_table

    print(runs_table(names or [], scores, metrics.replace(",", " ").split(), format))
