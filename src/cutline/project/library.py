"""Hashes of the installed library, which stand for its code in a project's dvc.yaml."""

from collections.abc import Iterable
from pathlib import Path

from cutline.errors import CutlineError, some
from cutline.files import digest

CODE = Path(__file__).resolve().parents[1]
HASHES, CLONE = Path(".cutline"), Path("src/cutline")  # What dvc.yaml takes for the code, in a project and in a clone.
# What stages import from this package. With the modules at the top, it reaches them through data/checked.
SHARED = ("data_dir", "dvc", "git", "library", "paths", "stage")
SUFFIXES = (".py", ".html", ".css", ".js", ".yaml")


def _hash(code: Path, paths: Iterable[Path]) -> str:
    files = {path.relative_to(code).as_posix(): path for path in paths if path.suffix in SUFFIXES}
    return digest(*(part for name in sorted(files) for part in (name, files[name])))


def shared_hash(code: Path = CODE) -> str:
    return _hash(code, [*code.glob("*"), *(code / f"project/{name}.py" for name in SHARED)])


def package_hashes(code: Path = CODE) -> dict[str, str]:
    packages = sorted(path.parent for path in code.glob("*/__init__.py"))
    return {"shared": shared_hash(code)} | {package.name: _hash(code, package.rglob("*")) for package in packages}


def require_same_library() -> None:
    """Refuse to run other code than DVC will record."""
    if HASHES.is_dir():
        recorded = {path.name: path.read_text("utf-8") for path in HASHES.glob("[!.]*")}
        cure = "Install that one, or run `cutline update`, after which the stages that use the changed code run again."
    elif CLONE.is_dir() and not CLONE.samefile(CODE):
        recorded, cure = package_hashes(CLONE), "Install this clone with `pip install --editable .`."
    else:
        return
    if changed := [name for name, value in package_hashes().items() if recorded.get(name) != value]:
        raise CutlineError(
            f"this project is for another Cutline than the installed one (they differ in {some(changed)}). {cure}"
        )
