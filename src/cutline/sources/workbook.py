"""Captions in an Excel workbook, whose sheet is read as the table that it would be saved as."""

import re
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from cutline.errors import CutlineError, some
from cutline.settings import unknown
from cutline.sources.annotations import Annotations, as_text
from cutline.sources.columns import FileSettings, Finds
from cutline.sources.delimited import find_header, read_delimited

MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


def read_workbook(path: Path, settings: FileSettings, finds: Finds) -> Annotations:
    sheets = _sheets(path)
    if settings.sheet and settings.sheet not in sheets:
        raise unknown(f"`sheet` of {path}:", settings.sheet, sheets)
    filled = [name for name, text in sheets.items() if text.strip()]
    headed = [name for name in filled if find_header(sheets[name], settings, f"{path}, sheet {name}")]
    if len(names := [settings.sheet] if settings.sheet else headed or filled) > 1:
        raise CutlineError(f"{path}: the captions could be in the sheets {some(names)}. Name one in `sheet`.")
    return read_delimited(sheets[names[0]], f"{path}, sheet {names[0]}", settings, finds) if names else Annotations()


def _sheets(path: Path) -> dict[str, str]:
    """Each sheet as text with tabs, a line a row. A formula gives the value that was last worked out."""
    from openpyxl import load_workbook

    sheets = {}
    try:
        # openpyxl warns of every style and extension that it would not save.
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs write them wrong.
                rows = [[_cell(value) for value in row] for row in sheet.iter_rows(values_only=True)]
                width = max(map(len, rows), default=0)
                rows = [row + [""] * (width - len(row)) for row in rows]
                _fill_merged_cells(rows, _read_merged_ranges(sheet))
                sheets[sheet.title] = "\n".join("\t".join(row) for row in rows)
    except (BadZipFile, KeyError, SyntaxError, ValueError):
        raise CutlineError(f"{path} is not a workbook, or has a password. Save it again as .xlsx or CSV.") from None
    return sheets


def _read_merged_ranges(sheet: Any) -> list[str]:
    """Ranges such as `A2:A4`. openpyxl has no public API for them in read-only mode, which bounds its memory use."""
    with sheet._get_source() as source:
        return [reference.decode() for reference in MERGED_RANGE.findall(source.read())]


def _fill_merged_cells(rows: list[list[str]], merged_ranges: list[str]) -> None:
    """Repeat each merged value down its first column, in the rows that have a value of their own."""
    from openpyxl.utils import range_boundaries

    for merged_range in merged_ranges:
        column_number, first_row, _, last_row = range_boundaries(merged_range)
        merged_rows = rows[first_row - 1 : last_row]
        for row in merged_rows[1:]:
            if any(row) and column_number <= len(row):
                row[column_number - 1] = merged_rows[0][column_number - 1]


def _cell(value: object) -> str:
    text = " ".join(as_text(value).replace("_x000D_", " ").split())
    return '"{}"'.format(text.replace('"', '""')) if text.startswith('"') else text
