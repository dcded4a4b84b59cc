"""Atomic writes with concurrent and killed writers."""

import errno
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from helpers import save_pictures

from cutline import temporary
from cutline.files import new_folder, replacing, write_json
from cutline.inference.folders import Sidecars

WRITER = """
import sys
from pathlib import Path
from cutline import files

with getattr(files, sys.argv[1])(Path(sys.argv[2])) as path:
    (path / "weights" if path.is_dir() else path).write_text("other process")
    print("writing", flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_writer(function_name, path):
    """A process that stays inside `files.<function_name>(path)` until the block ends."""
    arguments = [sys.executable, "-c", WRITER, function_name, path]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "writing\n"
        yield process


def raise_unsupported(*arguments):
    raise OSError(errno.ENOSYS, "not supported")


def test_two_processes_each_write_a_whole_file(tmp_path):
    path = tmp_path / "a.txt"
    with start_writer("replacing", path) as process:
        write_json(path, 1)
        assert path.read_text() == "1\n"
    assert (process.returncode, path.read_text(), os.listdir(tmp_path)) == (0, "other process", ["a.txt"])


@pytest.mark.parametrize("function_name", ["replacing", "new_folder"])
def test_the_next_writer_removes_only_what_a_killed_one_left(tmp_path, function_name):
    (user_directory := tmp_path / ".cutline-partial-notes").mkdir()
    os.utime(user_directory, (0, 0))
    with start_writer(function_name, tmp_path / "first") as process:
        process.kill()
    assert len(os.listdir(tmp_path)) == 2
    with new_folder(tmp_path / "second"):
        pass
    assert sorted(os.listdir(tmp_path)) == [user_directory.name, "second"]


def test_a_txt_run_with_nothing_to_write_still_cleans_up(tmp_path):
    save_pictures(tmp_path, ["a.png"])
    (tmp_path / "a.txt").touch()
    with start_writer("replacing", tmp_path / "a.txt") as process:
        process.kill()
    assert Sidecars.plan([str(tmp_path / "a.png")], overwrite=False).present == 1
    assert sorted(os.listdir(tmp_path)) == ["a.png", "a.txt"]


def test_another_hosts_directory_is_removed_only_after_the_timeout(tmp_path, monkeypatch):
    with start_writer("replacing", tmp_path / "a.txt") as process:
        process.kill()
    monkeypatch.setattr("platform.node", lambda: "another-host")
    temporary.remove_abandoned_directories(tmp_path)
    (directory,) = tmp_path.iterdir()
    os.utime(directory, (0, time.time() - temporary.OTHER_HOST_TIMEOUT_SECONDS - 1))
    temporary.remove_abandoned_directories(tmp_path)
    assert not directory.exists()


@pytest.mark.parametrize("has_links_and_locks", [True, False])
def test_without_overwrite_the_first_writer_to_finish_wins(tmp_path, monkeypatch, has_links_and_locks):
    if not has_links_and_locks:
        monkeypatch.setattr("os.link", raise_unsupported)
        monkeypatch.setattr("fcntl.flock", raise_unsupported)
    path = tmp_path / ("a" * 251 + ".txt")  # The longest name that file systems allow.
    with pytest.raises(FileExistsError), replacing(path, overwrite=False) as slow_path:
        slow_path.write_text("slow")
        temporary.remove_abandoned_directories(tmp_path)
        with replacing(path, overwrite=False) as fast_path:
            fast_path.write_text("fast")
    assert (path.read_text(), os.listdir(tmp_path)) == ("fast", [path.name])
