"""`cutline ensemble`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def ensemble(
    out: Annotated[Path, Argument(metavar="OUT", help="A new folder.")],
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Saved models with the same tokenizer.")],
) -> None:
    """Write a model that averages the word probabilities of several."""
    from cutline.inference.ensemble import write_ensemble
    from cutline.inference.ready import model_folder

    write_ensemble(out.expanduser(), [*map(model_folder, models)])
