"""The page of `cutline compare --html`: two systems side by side."""

from collections.abc import Sequence
from pathlib import Path

from cutline.errors import CutlineError
from cutline.report.html import thumbnails, write_page
from cutline.report.paths import mask_absolute_paths
from cutline.scoring.context import ComparisonContext
from cutline.scoring.duel import Duel
from cutline.sources.omissions import shorten_absolute_path

MARK = b'<meta name="generator" content="Cutline comparison">'


def require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise CutlineError(f"{path} is a directory. Give --html the name of a file.")
    if path.exists():
        with path.open("rb") as file:
            if MARK not in file.read(1000):
                raise CutlineError(f"{path} exists, and is not a comparison that Cutline wrote. Choose another name.")


def write_comparison(path: Path, duel: Duel, context: ComparisonContext, photos: Sequence[str]) -> None:
    first, pictures, items = duel.systems[0][0], thumbnails(photos), []
    for row, change in enumerate(duel.changes.tolist()):
        captions = [[run.captions[row] for run in runs] for runs in duel.systems]
        sides = [
            {"name": name, "score": round(float(ciders[row]), 4), "captions": texts}
            for name, ciders, texts in zip("AB", duel.ciders, captions, strict=True)
        ]
        tag = "b" if change > 0 else "a" if change < 0 else "same" if {*captions[0]} == {*captions[1]} else ""
        items.append(
            {
                "id": first.ids[row],
                "file": shorten_absolute_path(first.file_names[row]),
                "split": "",
                "picture": pictures[row] if pictures else "",
                "references": first.references[row],
                "views": {"": {"score": change, "tag": tag, "sides": sides}},
            }
        )
    differences = mask_absolute_paths(context.differences)
    write_page(path, "comparison.html", duel=duel, context=context, differences=differences, items=items)
