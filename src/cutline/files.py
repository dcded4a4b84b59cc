"""Writing files so that a kill or a full disk never leaves one that looks whole."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError
from cutline.temporary import reserve_temporary_path


@contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """A temporary path that is moved to `path` atomically once the block has finished.

    Without `overwrite`, raise `FileExistsError` if `path` exists by then.
    """
    with reserve_temporary_path(path.parent) as temporary_path:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if overwrite:
            temporary_path.replace(path)
        else:
            _create_exclusively(temporary_path, path)


def _create_exclusively(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # Unlike a rename, it fails if `target` exists.
    except OSError:  # The other cause is a file system without hard links.
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        source.replace(target)


def require_empty(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise CutlineError(f"{path} is not empty. Choose a new folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that becomes `path`, which must be new or empty, once the block has finished."""
    require_empty(path)
    with reserve_temporary_path(path.parent) as made:
        made.mkdir()
        yield made
        if path.exists():
            path.rmdir()
        made.rename(path)


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(json.dumps(value, indent=indent, ensure_ascii=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise CutlineError(f"{path} is not valid JSON: {error}") from None


def link(source: Path, target: Path) -> None:
    """Give a file a second name, at no cost where the file system allows it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        with replacing(target) as scratch:
            shutil.copyfile(source, scratch)


def digest(*parts: bytes | str | Path) -> str:
    """A short hash of bytes, texts and the contents of files."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                part = hashlib.file_digest(file, "sha256").digest()
        total.update(part.encode() if isinstance(part, str) else part)
    return total.hexdigest()[:32]


def existing_parent(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


def require_space(folder: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(existing_parent(folder)).free
    if size > free:
        raise CutlineError(
            f"too little disk for {purpose}: {size / 1e9:.1f} GB is needed in {folder.absolute()} "
            f"and {free / 1e9:.1f} GB is free. Free some space (`dvc gc -w` drops old variants) or use a larger disk."
        )
