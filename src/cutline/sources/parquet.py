"""Captions in Parquet, with the pictures themselves where Hugging Face has embedded them."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError
from cutline.files import digest
from cutline.photos.folders import is_photo
from cutline.sources.annotations import Annotations, as_text
from cutline.sources.columns import FileSettings, Finds, find_usual_image_columns
from cutline.sources.nested import Record, flatten_record
from cutline.sources.records import read_records

SHARD = re.compile(r"-\d+-of-\d+(-\w+)?(?=\.parquet$)")


def read_parquet(path: Path, settings: FileSettings, finds: Finds, embedded: Path | None) -> Annotations:
    """An embedded image's id derives from its cell and the file's stem, so it is the same for any `embedded`.

    The image is written to `embedded / id`. If `embedded` is None, its entry has the name that the file gives it.
    """
    from pyarrow import ArrowException, parquet

    stem = Path(SHARD.sub("", path.name)).stem
    original_names: dict[str, str] = {}  # By id.

    def replace_image_with_id(cell: Any) -> Any:
        if isinstance(cell, list) and cell and _is_image_cell(cell[0]):
            return [replace_image_with_id(item) for item in cell]
        if not _is_image_cell(cell):
            return cell
        content, name = (cell, "") if isinstance(cell, bytes) else (cell["bytes"], cell["path"] or "")
        if not content:
            return name
        suffix = Path(name).suffix if is_photo(name) else ".jpg"
        image_id = f"{stem}/{digest(content, name)[:16]}{suffix}"
        if embedded and image_id not in original_names:
            (embedded / stem).mkdir(parents=True, exist_ok=True)
            (embedded / image_id).write_bytes(content)
        original_names[image_id] = name
        return image_id

    records = []
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(64) for row in batch.to_pylist())
            for row_number, row in enumerate(rows, 1):
                where = f"{path}, row {row_number}"
                record = {column: replace_image_with_id(cell) for column, cell in row.items()}
                records.append((where, flatten_record(record, where)))
    except ArrowException as error:
        raise CutlineError(f"{path} is not a Parquet file: {error}") from None
    if not original_names:
        return read_records(records, str(path), settings, finds)
    found = read_records(records, str(path), settings, original_names.__contains__)
    if embedded:
        names = {image_id: (embedded / image_id).as_posix() for image_id in original_names}
    else:
        names = _find_unique_names([record for _, record in records], original_names)
    for entry in found.entries.values():
        entry.embedded = bool(embedded) and entry.id in names
        entry.name = names.get(entry.id, entry.name)
    return found


def _is_image_cell(cell: object) -> bool:
    return isinstance(cell, bytes) or (isinstance(cell, dict) and cell.keys() == {"bytes", "path"})


def _find_unique_names(records: list[Record], original_names: dict[str, str]) -> dict[str, str]:
    """By id, the name in the image's cell or else in a column such as `image_id`, if no other image has that name."""
    names = {}
    name_columns = find_usual_image_columns(list(records[0]))
    for record in records:
        values = [as_text(record.get(column)) for column in name_columns]
        row_name = next((value for value in values if value and value not in original_names), "")
        for cell in record.values():
            if isinstance(cell, str) and cell in original_names:
                names[cell] = original_names[cell] or row_name
    name_counts = Counter(names.values())
    return {image_id: name for image_id, name in names.items() if name and name_counts[name] == 1}
