"""Captions in records with named fields, one a caption or one a photo."""

from collections.abc import Sequence
from typing import Any

from cutline.errors import CutlineError
from cutline.sources.annotations import Annotations, as_text
from cutline.sources.columns import Columns, FileSettings, Finds
from cutline.sources.nested import Record, expand_captions

FLAGS = ("is_rejected", "is_precanned")


def sample[T](rows: Sequence[T]) -> Sequence[T]:
    return rows[:: len(rows) // 200 + 1]


def read_records(records: Sequence[tuple[str, Any]], file: str, settings: FileSettings, finds: Finds) -> Annotations:
    """Each record comes with where it stands."""
    if stray := [where for where, record in records if not isinstance(record, dict)]:
        raise CutlineError(f"{stray[0]} is not an object with a photo and a caption.")
    if not records:
        return Annotations()
    blank = {name: None for _, record in records for name in record}
    columns = Columns.find([blank | record for _, record in sample(records)], settings, finds, file)
    found = Annotations(decisions=[f"{file}: {columns}."])
    for where, record in records:
        cells = [record[column] for column in columns.captions if record.get(column) is not None] or [None]
        captions = [text for cell in cells for text in expand_captions(cell)]
        captions = drop_flagged(captions, record, where, found)
        found.add_row(where, as_text(record.get(columns.image)), captions, record.get(columns.split))
    return found


def drop_flagged[T](captions: list[T], record: Record, where: str, found: Annotations) -> list[T]:
    """`captions`, or none if `record` is flagged. VizWiz flags spam and stock answers, and its scorer omits them."""
    for flag in FLAGS:
        if flag in record and as_text(record[flag]).lower() in ("true", "1"):
            for _ in captions:
                found.omit_caption(where, f"{flag} is set")
            return []
    return captions
