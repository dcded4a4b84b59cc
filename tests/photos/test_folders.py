import errno
import os
from pathlib import Path

import pytest

from cutline.errors import CutlineError
from cutline.photos.folders import is_mask, is_photo, is_unsupported_image, list_files


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_clutter_is_ignored(tmp_path):
    create_files(tmp_path, ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", "._a.jpg", "é b/a.jpg", "c/a.jpg")
    assert list_files(tmp_path) == ["c/a.jpg", "é b/a.jpg"]


def test_an_unreadable_directory_is_an_error_that_names_it(tmp_path, monkeypatch):
    create_files(tmp_path, "a/1.jpg", "b/private/2.jpg", "a/lost+found/3.jpg")
    scandir = os.scandir

    def scan_without_permission(path):  # chmod does not restrict root.
        if Path(path).name in ("private", "lost+found"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_without_permission)
    assert list_files(tmp_path / "a") == ["1.jpg"]
    with pytest.raises(CutlineError, match="b/private: Permission denied"):
        list_files(tmp_path)


def test_a_root_that_is_not_a_directory_has_no_files(tmp_path):
    create_files(tmp_path, "file")
    assert list_files(tmp_path / "missing") == list_files(tmp_path / "file") == []


def test_links_are_followed_once_and_a_pipe_is_listed_only_as_an_image(tmp_path):
    create_files(tmp_path, "a/1.jpg")
    for name, target in {"a/parent": "..", "b": "a", "dangling.csv": "missing", "loop": "loop"}.items():
        (tmp_path / name).symlink_to(target)
    for name in ("m.png", "a/1.txt"):
        os.mkfifo(tmp_path / name)
    assert list_files(tmp_path) == ["a/1.jpg", "dangling.csv", "loop", "m.png"]


def test_file_names_are_classified_by_suffix():
    names = ["a.JXL", "a.svg", "b/a.CR2", "a.psd", "a.txt", "b/a-masklabel.png", "masklabel.png"]
    assert [*filter(is_photo, names)] == ["a.JXL", "b/a-masklabel.png", "masklabel.png"]
    assert [*filter(is_unsupported_image, names)] == ["a.svg", "b/a.CR2", "a.psd"]
    assert [*filter(is_mask, names)] == ["b/a-masklabel.png"]
