"""`cutline score`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from cutline.cli.options import AsJson, Chair, ChairWords, ClipScore, Column, Encoding, Meteor, Spice, Subset
from cutline.tables import table

if TYPE_CHECKING:
    from cutline.scoring.metrics import Metric


def score(
    predictions: Annotated[Path, Argument(help="In COCO's results format.")],
    references: Annotated[Path, Argument(help="In any caption format that Cutline reads.")],
    as_json: AsJson = False,
    subset: Subset = False,
    meteor: Meteor = True,
    spice: Spice = False,
    clipscore: ClipScore = None,
    chair: Chair = None,
    chair_words: ChairWords = None,
    encoding: Encoding = "utf-8",
    sheet: Column = None,
    image_column: Column = None,
    caption_column: Column = None,
) -> None:
    """Score any system's captions, as pycocoevalcap does."""
    from cutline.project.runtime import current_runtime
    from cutline.scoring.metrics import evaluate
    from cutline.scoring.systems import read_systems, score_settings
    from cutline.sources.columns import FileSettings

    runtime = current_runtime()
    file = FileSettings(encoding=encoding, sheet=sheet, image_column=image_column, caption_column=caption_column)
    settings = score_settings(meteor, spice, clipscore, chair, chair_words, runtime)
    systems = read_systems([predictions], references, file, subset, clipscore, chair)
    print_scores(evaluate(systems, settings, runtime)[0], as_json)


def print_scores(metrics: dict[str, "Metric"], as_json: bool) -> None:
    from cutline.scoring.bootstrap import intervals
    from cutline.scoring.metrics import values

    if as_json:
        return print(json.dumps(values(metrics)))
    rows = [(name, f"{x.score:.4f}", f"{x.low:.4f} to {x.high:.4f}") for name, x in intervals(metrics).items()]
    print(table([("Metric", "Score", f"95% interval ({len(metrics['CIDEr'].statistics):,} photos)"), *rows]))
