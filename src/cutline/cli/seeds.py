"""`cutline seeds`."""

from typing import Annotated

from typer import Argument, Option

from cutline.cli.options import Assignments


def seeds(
    name: Annotated[str, Argument(help="Of the variant. Its runs are NAME-seed0, NAME-seed1 and so on.")],
    assignments: Assignments = None,
    seeds: Annotated[str, Option(metavar="LIST", help="With commas between.")] = "0,1,2",
) -> None:
    """Run a variant with several seeds through DVC's queue. The workspace stays as it is."""
    from cutline.project.seeds import run_seeds

    run_seeds(name, seeds, assignments or [])
