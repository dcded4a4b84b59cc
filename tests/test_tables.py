import csv
import re
import shutil
import string

import pytest
from helpers import command
from hypothesis import given
from hypothesis import strategies as st

from cutline.tables import Bold, render

TEXT = st.text(string.ascii_letters + string.punctuation + " ", min_size=1, max_size=12)


@given(TEXT)
def test_a_spreadsheet_gets_text_as_text_and_numbers_as_numbers(text):
    ((cell, number),) = csv.reader([render([[text, -0.5]], "csv", "")], quoting=csv.QUOTE_NONNUMERIC)
    assert (cell in (text, f"'{text}"), number) == (True, -0.5)
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


@given(TEXT)
def test_markdown_holds_no_mark_that_is_not_escaped(text):
    row = render([["a"], [text]], "markdown", "").splitlines()[2][2:-2]
    assert re.sub(r"\\(.)", r"\1", row) == text
    assert not re.search(r"[\\`*_\[<|&]", re.sub(r"\\.", "", row))


def test_latex_compiles_whatever_the_text(tmp_path):
    rows = [["a_b", "c"], *([f"{mark}x", Bold(f"1 ± 2 {mark}")] for mark in string.punctuation), [r"\input{a}", "\n"]]
    table = render(rows, "latex", string.punctuation)
    assert r"\textbackslash{}input\{a\}" in table
    if not shutil.which("pdflatex"):
        pytest.skip("compiling the table needs pdflatex")
    (tmp_path / "a.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{table}\n\\end{{document}}")
    command("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex", cwd=tmp_path)
