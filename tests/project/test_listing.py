"""What `prepare` depends on, and the settings that limit it."""

import os
from collections import Counter

import pytest
from helpers import coco_folder, save_pictures

from cutline.photos.folders import hash_listing
from cutline.sources.datasets import Coco2017, Custom
from cutline.sources.prepare import prepare


@pytest.mark.parametrize(
    "edit",
    [
        lambda path: path.write_text("longer"),
        lambda path: os.utime(path, (1, 1)),
        lambda path: path.rename(path.with_name("b.txt")),
        lambda path: path.unlink(),
        lambda path: path.with_name("new.txt").touch(),
    ],
)
def test_the_listing_changes_with_an_edit_inside_a_linked_directory(tmp_path, edit):
    for name in ("data", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/dangling.jpg").symlink_to(tmp_path / "missing.jpg")
    (path := tmp_path / "elsewhere/a.txt").write_text("text")
    before = hash_listing(tmp_path / "data")
    assert hash_listing((tmp_path / "data").rename(tmp_path / "moved")) == before
    edit(path)
    assert hash_listing(tmp_path / "moved") != before


@pytest.mark.parametrize("dataset", [Coco2017(holdout=2), Custom()], ids=["official splits", "drawn splits"])
def test_train_limit_keeps_the_evaluation_splits_whole_and_gives_nested_subsets(tmp_path, dataset):
    if isinstance(dataset, Custom):
        save_pictures(tmp_path, names := [f"{index}.png" for index in range(30)])
        (tmp_path / "captions.csv").write_text("image,caption\n" + "".join(f"{name},a dog\n" for name in names))
    else:
        coco_folder(tmp_path)
    small, large, whole = (
        {(entry.split, entry.id) for entry in prepare(dataset, tmp_path, None, train_limit=limit).entries}
        for limit in (5, 9, None)
    )
    assert small < large < whole
    assert Counter(split for split, _ in small) == {**Counter(split for split, _ in whole), "train": 5}
