import ast

import pytest
from helpers import ROOT

CODE = ROOT / "src/cutline"
PACKAGES = [
    *("text", "photos", "sources", "kernels", "models", "features", "search", "scoring"),
    *("training", "inference", "report", "serve", "project", "cli"),
]


def imported(path):
    """The library's packages that one file imports, at its top or inside a function."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name.split(".")[1] for name in names if name.startswith("cutline.")} & set(PACKAGES)


def test_every_package_has_its_place_in_the_list():
    assert {path.parent.name for path in CODE.glob("*/__init__.py")} == set(PACKAGES)


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_up_the_list_only(package):
    for path in (CODE / package).rglob("*.py"):
        assert imported(path) <= set(PACKAGES[: PACKAGES.index(package) + 1]), path


def test_the_modules_at_the_top_import_no_package():
    assert not [path for path in CODE.glob("[!_]*.py") if imported(path)]
