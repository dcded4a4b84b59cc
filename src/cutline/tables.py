"""Tables for the terminal, a spreadsheet, a web page and a paper. In each of them a user's text stays text."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Literal

Format = Literal["table", "csv", "markdown", "latex"]
Rows = Sequence[Sequence[object]]  # The first is the header.
# Leading apostrophes are included, so that escaping can be reversed.
FORMULA_START = re.compile(r"'*\s*[=+\-@]")
LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # After `\\`, they would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


class Bold(str):
    """A cell that stands out."""


def render(rows: Rows, format: Format, note: str) -> str:
    """With `note` as its caption, which a CSV file has no place for."""
    if format == "csv":
        return "\n".join(map(csv_row, rows))
    if format == "latex":
        return _latex(rows, note)
    if format == "markdown":
        cells = [
            [f"**{_markdown(cell)}**" if isinstance(cell, Bold) else _markdown(cell) for cell in row] for row in rows
        ]
        lines = [f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(cells[0]), *cells[1:])]
        return "\n".join([*lines, "", _markdown(note)])
    return f"{table(rows)}\n\n{printable(note)}"


def table(rows: Rows) -> str:
    """Aligned columns."""
    widths = [max(len(printable(str(cell))) for cell in column) for column in zip(*rows, strict=True)]

    def padded(cell: object, width: int) -> str:
        text = printable(str(cell)).ljust(width)
        return f"\x1b[1m{text}\x1b[0m" if isinstance(cell, Bold) and sys.stdout.isatty() else text

    return "\n".join("  ".join(map(padded, row, widths)).rstrip() for row in rows)


def csv_row(cells: Sequence[object]) -> str:
    """A spreadsheet would run a text that starts like a formula, so such a text starts with an apostrophe."""

    def safe(cell: object) -> object:
        if isinstance(cell, int | float):
            return cell
        text = printable(str(cell))
        return f"'{text}" if FORMULA_START.match(text) else text

    csv.writer(row := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(map(safe, cells))
    return row.getvalue()


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `csv_row` puts before a text that starts like a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA_START.match(cell) else cell


def printable(text: str) -> str:
    """Text with its control characters written out, so that a file name cannot steer the terminal."""
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") else letter for letter in text
    )


def _markdown(cell: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", printable(str(cell)))


def _latex(rows: Rows, note: str) -> str:
    """Needs no package."""

    def escaped(cell: object) -> str:
        text = printable(str(cell)).translate(str.maketrans(LATEX)).replace("--", "-{}-")
        return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            rf"\caption{{{escaped(note)}}}",
            r"\end{table}",
        ]
    )
