"""`cutline export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cutline.cli.options import ModelFolder
from cutline.errors import say


def export(
    out: Annotated[Path, Argument(metavar="OUT", help="A new folder.")],
    model: ModelFolder = Path("data/model"),
    int8: Annotated[
        bool, Option("--int8", help="Quantise a Transformer encoder: smaller, and faster on a CPU.")
    ] = False,
    format: Annotated[Literal["onnx", "transformers"], Option(help="transformers is for a tuned SmolVLM.")] = "onnx",
) -> None:
    """Export a model to ONNX, or as a folder that transformers loads."""
    from cutline.inference.export import export_model
    from cutline.inference.ready import model_folder

    export_model(model_folder(model), out, int8, format)
    if format == "onnx":
        say(f"Exported to {out}. `cutline caption --model {out}` runs it.")
    else:
        say(f"Exported to {out}. AutoModelForImageTextToText loads it; ask it the question in its prompt.txt.")
