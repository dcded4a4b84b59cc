"""Temporary directories that are private to one writer, and that a later process removes if the writer is killed."""

import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

PREFIX = ".cutline-partial-"
LOCK_FILE = "lock"  # Locked for as long as the writer lives. It holds the writer's host name.
# Some network file systems do not share locks between hosts, so another host's directory must also be this old.
OTHER_HOST_TIMEOUT_SECONDS = 24 * 3600
_is_temporary_name = re.compile(re.escape(PREFIX) + "[0-9a-f]{16}").fullmatch


@contextmanager
def reserve_temporary_path(parent: Path) -> Iterator[Path]:
    """Yield an unused path on the file system of `parent`. Whatever is at that path afterwards is removed."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_directories_once(parent.absolute())
    directory = parent / (PREFIX + os.urandom(8).hex())
    directory.mkdir()
    try:
        with (directory / LOCK_FILE).open("wb", buffering=0) as lock_file:
            # The host name follows the lock, so that no process takes a directory that is being set up for abandoned.
            if _try_lock(lock_file):
                lock_file.write(os.fsencode(platform.node()))
            yield directory / "content"
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def remove_abandoned_directories(parent: Path) -> None:
    """Remove the temporary directories in `parent` whose writers were killed."""
    with suppress(OSError):
        for name in filter(_is_temporary_name, os.listdir(parent)):
            with suppress(OSError):  # Another user's directory, or one that its writer has just removed.
                if _is_abandoned(parent / name):
                    shutil.rmtree(parent / name)


# Listing `parent` for every file would make writing a large directory quadratic.
_remove_abandoned_directories_once = lru_cache(maxsize=1024)(remove_abandoned_directories)


def _is_abandoned(directory: Path) -> bool:
    is_expired = time.time() - directory.stat().st_mtime > OTHER_HOST_TIMEOUT_SECONDS
    lock_path = directory / LOCK_FILE
    if not lock_path.exists():
        return is_expired
    with lock_path.open("rb+", buffering=0) as lock_file:
        is_local = lock_file.read() == os.fsencode(platform.node())
        return (is_local or is_expired) and _try_lock(lock_file)


def _try_lock(file: BinaryIO) -> bool:
    """Lock `file` until it is closed. False if it is already locked or the file system has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(1024)  # A locked byte cannot be read, so lock one beyond the host name.
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            finally:
                file.seek(0)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
