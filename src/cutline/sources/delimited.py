"""Captions in a delimited table, or in Flickr's `name#n caption` lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from cutline.errors import CutlineError, some
from cutline.photos.folders import PHOTO_SUFFIXES, is_photo
from cutline.sources.annotations import SPLITS, Annotations
from cutline.sources.columns import Columns, FileSettings, Finds, is_header, mostly, no_columns
from cutline.sources.nested import expand_captions
from cutline.sources.records import drop_flagged, sample
from cutline.tables import unescape_formula

SEPARATORS = "\t,;|"
TITLE_ROWS = 30
NUMBER = r"(?:#\w+)?#\d+"
SUFFIX = "|".join(map(re.escape, PHOTO_SUFFIXES))
NAME = rf'(?im)^ *"?[^\t,;|"\n]*?(?:(?:{SUFFIX})(?:{NUMBER})?|{NUMBER})"?'
ROW_START = re.compile(rf"{NAME}( *[\t,;|]| )")  # A row that starts with a photo's name, and the separator after it.
JSON_OBJECT_START = re.compile(r'\s*(\[\s*)?\{\s*"')


class Quoted(str):
    """A cell that stood in quotes, and so is whole."""


def read_delimited(text: str, file: str, settings: FileSettings, finds: Finds) -> Annotations:
    """`text` has universal newlines. The header may be missing, or follow some title rows."""
    if header := find_header(text, settings, file):
        return _read_table(text, file, *header, settings, finds)
    if not (settings.image_column or settings.caption_column or settings.split_column):
        if first_row := ROW_START.search(text):
            separator, title_lines = first_row[1][-1], text.count("\n", 0, first_row.start())
            if separator == " ":
                text, separator = ROW_START.sub(lambda start: start[0].rstrip() + "\t", text), "\t"
            return _read_pairs(text, separator, file, title_lines)
        if found := _read_id_pairs(text, file, finds):
            return found
    raise no_columns(file, re.split(f"[{SEPARATORS}]", text.lstrip().partition("\n")[0]))


def find_header(text: str, settings: FileSettings, file: str) -> tuple[str, int] | None:
    """The separator, and the line of the header."""
    text = text[:1_000_000]
    first_row = ROW_START.search(text)
    last_line = text.count("\n", 0, first_row.start()) if first_row else TITLE_ROWS
    for separator in SEPARATORS:
        for line, cells in islice(_rows(text, separator, file), TITLE_ROWS):
            if line <= last_line and is_header([cell.strip() for cell in cells], settings, file):
                return separator, line
    return None


def _rows(text: str, separator: str, file: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not blank.

    Quotes count only where they enclose a whole cell. The csv module would also drop those of a typed
    `"Stop" sign`, and read on through the next rows after one that is never closed.
    """
    cell = re.compile(rf' *"((?:[^"]|"")*+)" *(?=[{separator}\n]|\Z)|([^{separator}\n]*)')
    position, line = 0, 1
    while position < len(text):
        end = text.find("\n", position) % (len(text) + 1)
        if '"' not in text[position:end]:
            cells = text[position:end].split(separator)
        else:
            cells, end = [], position - 1
            while not cells or text[end : end + 1] == separator:
                match = cell.match(text, end + 1)
                assert match
                # A later line of the cell that is spaced like this row is a row; other mentions of a file are prose.
                if match[1] and (later := match[1].partition("\n")[2]):
                    gap = " " if match[0].startswith(" ") else "(?! )"
                    if re.search(f"{NAME} *[{separator}]{gap}", later):
                        raise CutlineError(f"{file}, line {line}: a quote is opened and never closed. Close it.")
                cells.append(match[2] if match[1] is None else Quoted(match[1].replace('""', '"')))
                end = match.end()
        if any(map(str.strip, cells)):
            yield line, cells
        line += text.count("\n", position, end) + 1
        position = end + 1


def _read_table(text: str, file: str, separator: str, top: int, settings: FileSettings, finds: Finds) -> Annotations:
    (_, header), *rows = ((line, cells) for line, cells in _rows(text, separator, file) if line >= top)
    names = [name.strip() for name in _without_empty_end(header)]
    rows = [(line, cells) for line, cells in rows if [cell.strip() for cell in cells[: len(names)]] != names]
    if not rows:
        return Annotations()
    examples = [cells + [""] * len(names) for _, cells in sample(rows)]
    columns = Columns.find([dict(zip(names, map(_name, row), strict=False)) for row in examples], settings, finds, file)
    image, split = names.index(columns.image), names.index(columns.split) if columns.split else None
    captions = [index for index, name in enumerate(names) if name in columns.captions]
    needed = max(image, captions[0], split or 0) + 1
    # An unquoted comma moves the end of a caption into the next column. Two of three signs show it: rows differ in
    # length, that column is mostly empty, and the cell starts with a space where the caption does not.
    ragged = any(needed <= len(cells) < len(names) or len(cells) > len(header) for _, cells in rows)
    signs = {
        index: ragged + (index + 1 not in captions and mostly(not row[index + 1].strip() for row in examples))
        for index in captions
        if separator in ",;" and index + 1 not in (image, split, len(names))
    }
    found, broken = Annotations(decisions=[f"{file}: {columns}."]), []
    for line, cells in rows:
        where, width = f"{file}, line {line}", len(cells)
        if width < needed:
            broken.append(line)
            continue
        if len(cells := _without_empty_end(cells)) > len(names):
            if captions != [len(names) - 1] or (width <= len(header) and not cells[len(names)].startswith(" ")):
                raise CutlineError(f"{where} has more cells than the header. Quote its caption, or name the column.")
            cells[captions[0] :] = [separator.join(cells[captions[0] :])]
        cells += [""] * (len(names) - len(cells))
        for index, count in signs.items():
            caption, rest = cells[index : index + 2]
            spaced = rest.startswith(" ") and not caption.startswith(" ")
            if count + spaced >= 2 and caption and rest.strip() and Quoted not in (type(caption), type(rest)):
                raise CutlineError(
                    f"{where}: {rest.strip()[:40]!r} could be the end of the caption or the column "
                    f"{names[index + 1]!r}. Put quotes around the whole caption."
                )
        # Cutline's own CSV quotes every text. Its header still identifies it after a spreadsheet drops the quotes.
        if isinstance(cells[image], Quoted) or "log_probability" in names:
            cells = [unescape_formula(cell) for cell in cells]
        texts = [text for index in captions if cells[index].strip() for text in _listed(cells[index], where)] or [""]
        texts = drop_flagged(texts, dict(zip(names, cells, strict=True)), where, found)
        found.add_row(where, _name(cells[image]), texts, None if split is None else cells[split])
    return _with_broken_lines(found, broken, len(rows), file)


def _read_id_pairs(text: str, file: str, finds: Finds) -> Annotations | None:
    """Rows without a header whose image names have no extension. None unless most rows start with such a name."""
    for separator in SEPARATORS + " ":
        if separator == " ":
            text, separator = re.sub(r"(?m)^ *(\S+) +", r"\1\t", text), "\t"
        is_pair_by_line = {
            line: len(cells) > 1 and finds(cells[0].strip()) and not is_photo(cells[1].strip())
            for line, cells in islice(_rows(text, separator, file), 1000)
        }
        if mostly(is_pair_by_line.values()):
            first_line = min(line for line, is_pair in is_pair_by_line.items() if is_pair)
            # Only one row can be a header. A later row with an unknown name is the caption of a missing image.
            return _read_pairs(text, separator, file, min(first_line - 1, min(is_pair_by_line)))
    return None


def _read_pairs(text: str, separator: str, file: str, title_lines: int) -> Annotations:
    """Rows without a header: a photo's name, and then all the rest as its caption."""
    rows = [(line, cells) for line, cells in _rows(text, separator, file) if line > title_lines]
    if mostly(cells[-1].strip().lower() in SPLITS for _, cells in rows if len(cells) == 2):
        raise CutlineError(f"{file} gives each photo a split and no caption. Add a caption column.")
    wide = {line: filled for line, cells in rows if len(cells) > 2 and len(filled := _without_empty_end(cells)) > 2}
    # In prose, a space follows a comma.
    columns = [line for line, cells in wide.items() if not cells[2].startswith(" ") or isinstance(cells[1], Quoted)]
    splits = [line for line, cells in wide.items() if cells[-1].lower() in SPLITS]
    if wide and (all(len(cells) > 2 for _, cells in rows) or len(columns) > len(rows) / 20 or splits):
        raise CutlineError(
            f"{file}, line {min(splits or columns or wide)} has more than two columns and no usual header. "
            "Add one, such as `image,caption` or `image,caption,split`."
        )
    found = Annotations(decisions=[f"{file}: no header, so a row is a photo and then its caption."])
    if title_lines:
        found.decisions.append(f"{file}: skipped {title_lines} title or header lines before the first image.")
    for line, cells in rows:
        if len(cells) > 1:
            found.add(f"{file}, line {line}", _name(cells[0]), [separator.join(wide.get(line, cells[:2])[1:])])
    return _with_broken_lines(found, [line for line, cells in rows if len(cells) == 1], len(rows), file)


def _with_broken_lines(found: Annotations, lines: list[int], rows: int, file: str) -> Annotations:
    if len(lines) > rows / 100:
        raise CutlineError(f"{file}, line {some(lines)}: a separator is missing. Add it or remove the row.")
    for line in lines:
        found.omit_caption(f"{file}, line {line}", "a separator is missing")
    return found


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)]


def _name(cell: str) -> str:
    return re.sub(rf"{NUMBER}$", "", cell.strip())


def _listed(cell: str, where: str) -> list[object]:
    """The captions in a cell, which may be a list as JSON or pandas writes one, or Label Studio's `{"text": [...]}`."""
    if JSON_OBJECT_START.match(cell):
        try:
            return expand_captions(json.loads(cell))
        except (ValueError, RecursionError):
            raise CutlineError(f"{where}: the caption starts as JSON and is not valid JSON. Correct it.") from None
    if re.fullmatch(r"""\[\s*["'].*["']\s*\]""", cell.strip(), re.S):
        quoted = re.findall(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'""", cell, re.S)
        try:
            return [json.loads(text) if text[0] == '"' else text[1:-1].replace("\\'", "'") for text in quoted]
        except ValueError:
            pass
    return [cell]
