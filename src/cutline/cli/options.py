"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cutline.tables import Format

ModelFolder = Annotated[Path, Option("--model", metavar="DIR", help="A saved model, an export, or smolvlm.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Precision = Annotated[str, Option(help="auto, float32, bf16 or fp16.")]
Fast = Annotated[bool, Option("--fast", help="Round to 8 or 16 bits, which changes some captions.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Subset = Annotated[bool, Option("--subset", help="Score only the photos that have predictions.")]
Meteor = Annotated[bool, Option(help="Include METEOR, where Java is installed.")]
Spice = Annotated[bool, Option("--spice", help="Include SPICE. Needs Java 8 or 11, and downloads 400 MB once.")]
ClipScore = Annotated[Path | None, Option(metavar="DIR", help="Include CLIPScore, with the photos in this folder.")]
Chair = Annotated[Path | None, Option(metavar="INSTANCES", help="Include CHAIR, with COCO's objects in this file.")]
ChairWords = Annotated[
    Path | None, Option(metavar="FILE", help="A copy of CHAIR's word list, which is else downloaded.")
]
Assignments = Annotated[list[str] | None, Option("-S", "--set", metavar="KEY=VALUE", help="A setting, in YAML.")]
TableFormat = Annotated[Format, Option("--format", help="For a terminal, a spreadsheet, a page or a paper.")]
Encoding = Annotated[str, Option(help="Of the references.")]
Column = Annotated[str | None, Option(help="Of the references, if it has no usual name.")]
Scores = Annotated[
    str | None, Option(metavar="NAME", help="Such as test-beam3. By default, val as the saved model decodes.")
]
