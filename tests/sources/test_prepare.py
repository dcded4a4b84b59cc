import json
import shutil
import unicodedata
from collections import Counter

import pytest
from helpers import save_pictures
from PIL import Image

from cutline.errors import CutlineError
from cutline.sources.datasets import Coco2014, Coco2017, CocoKarpathy, Custom, Flickr8k
from cutline.sources.names import PhotoIndex
from cutline.sources.omissions import Omission
from cutline.sources.prepare import prepare


def folder_of(root, count, split=None):
    names = [f"{number}.png" for number in range(count)]
    save_pictures(root / "photos", names)
    rows = [f"{name},thing {n},{split(n) if split else ''}" for n, name in enumerate(names)]
    (root / "captions.csv").write_text("\n".join(["image,caption,split", *rows]))
    return root


def splits(root, dataset=None, limit=None):
    return {entry.name: entry.split for entry in prepare(dataset or Custom(), root, limit).entries}


@pytest.mark.parametrize("seed", range(8))
def test_twenty_photos_are_enough_to_split(tmp_path, seed):
    counts = Counter(splits(folder_of(tmp_path, 20), Custom(split_seed=seed)).values())
    assert min(counts["val"], counts["test"]) >= 2
    assert counts["train"] >= 10


def test_new_photos_move_no_old_ones_and_copies_stay_together(tmp_path):
    before = splits(folder_of(tmp_path, 100))
    folder_of(tmp_path, 200)
    for number in range(40):
        save_again(tmp_path, number, 100 + number)
    after = splits(tmp_path)
    assert before.items() <= after.items()
    assert all(after[f"photos/{number}.png"] == after[f"photos/{100 + number}.png"] for number in range(40))


def test_a_split_column_is_honoured_and_validation_is_drawn_from_training(tmp_path):
    found = splits(folder_of(tmp_path, 30, lambda n: "Test" if n < 5 else "train"))
    assert {name for name, split in found.items() if split == "test"} == {f"photos/{n}.png" for n in range(5)}
    assert "val" in found.values()


def test_limit_holds_for_each_split(tmp_path):
    assert Counter(splits(folder_of(tmp_path, 100), limit=3).values()) == {"train": 3, "val": 3, "test": 3}


def save_again(root, number, target):
    Image.open(root / f"photos/{number}.png").resize((96, 64)).save(root / f"photos/{target}.png", "JPEG", quality=90)


def test_a_training_copy_of_an_evaluation_photo_is_left_out_and_listed(tmp_path):
    folder_of(tmp_path, 20, lambda n: "test" if n < 5 else "train")
    shutil.copy(tmp_path / "photos/0.png", tmp_path / "photos/8.png")
    save_again(tmp_path, 1, 9)
    data = prepare(Custom(), tmp_path, None)
    assert data.photos_left_out == [
        f"photos/{n + 8}.png: it is in train and duplicates photos/{n}.png, which is in test" for n in (0, 1)
    ]
    assert (len(data.entries), data.statistics()["photos"]["test"]) == (18, 5)
    assert prepare(Custom(find_copies=False), tmp_path, None).photos_left_out == data.photos_left_out[:1]


def test_too_small_a_validation_split_is_refused(tmp_path):
    with pytest.raises(CutlineError, match="val split has 1 photos"):
        splits(folder_of(tmp_path, 9, lambda n: "train" if n else "val"))


def test_a_few_unusable_photos_are_listed_and_many_stop_the_run(tmp_path):
    folder_of(tmp_path, 120)
    (tmp_path / "photos/3.png").write_text("<html>")
    data = prepare(Custom(), tmp_path, None)
    assert len(data.entries) == 119
    assert [omission.name for omission in data.left_out] == ["photos/3.png"]
    (tmp_path / "photos/4.png").unlink()
    with pytest.raises(CutlineError, match="2 of 120 photos cannot be used"):
        splits(tmp_path)


def test_left_out_has_one_item_for_each_image_or_caption_and_no_absolute_path(tmp_path):
    folder_of(tmp_path, 200)
    save_pictures(tmp_path, uncaptioned := [f"extra/{number}.jpg" for number in range(3)])
    (tmp_path / "photos/3.png").write_text("<html>")
    with (tmp_path / "captions.csv").open("a") as file:
        file.write(f"\n0.png,#N/A,\n1.png,,\n{tmp_path}/missing.png,thing,")
    statistics = prepare(Custom(), tmp_path, None, train_limit=10).statistics()
    assert [(item["kind"], item["name"]) for item in statistics["left_out"]] == [
        ("image", "missing.png"),
        ("image", "photos/3.png"),
        ("caption", "captions.csv, line 202"),
        ("caption", "captions.csv, line 203"),
        *(("image", name) for name in uncaptioned),
    ]
    assert all(item["reason"] for item in statistics["left_out"])
    assert str(tmp_path) not in json.dumps(statistics)
    assert statistics["beyond_limit"] == 199 - statistics["photos"].total()


def test_photos_are_found_by_the_names_that_people_give_them(tmp_path):
    decomposed = unicodedata.normalize("NFD", "b/été.png")
    save_pictures(tmp_path, ["a/x.png", "b/x.png", "b/007.png", decomposed, "b/UP.PNG", "b/far.png"])
    names = ["a/x.png", "b\\x.png", "007", "été.png", "up.png", "C:\\photos\\b\\far.png"]
    (tmp_path / "labels.csv").write_text("image,caption\n" + "".join(f"{n},a thing\n" for n in names), "utf-8")
    (tmp_path / "README.txt").write_text("My photos")
    found = [entry.name for entry in Custom().read(tmp_path).entries.values()]
    assert found == ["a/x.png", "b/x.png", "b/007.png", decomposed, "b/UP.PNG", "b/far.png"]
    (tmp_path / "labels.csv").write_text("image,caption\nx.png,a thing\n")
    with pytest.raises(CutlineError, match=r"could be a/x.png, b/x.png"):
        Custom().read(tmp_path)


def test_two_caption_files_are_asked_about(tmp_path):
    shutil.copy(folder_of(tmp_path, 20) / "captions.csv", tmp_path / "old.csv")
    with pytest.raises(CutlineError, match=r"captions.csv, old.csv. Name one"):
        splits(tmp_path)
    assert len(splits(tmp_path, Custom(captions="old.csv"))) == 20


def test_a_text_file_beside_each_photo_gives_one_to_fifty_captions(tmp_path):
    save_pictures(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / "a.txt").write_text("word " * 100)
    (tmp_path / "b.txt").write_text("A cat.\r\n\r\n" * 50)
    found = Custom().read(tmp_path)
    assert [len(entry.captions) for entry in found.entries.values()] == [1, 50]
    assert found.left_out == [Omission("image", "c.png", "it has no caption")]


def test_a_hugging_face_folder_has_one_file_a_split(tmp_path):
    save_pictures(tmp_path, [f"{split}/{n}.png" for split in ("train", "validation") for n in range(2)])
    for split in ("train", "validation"):
        lines = (json.dumps({"file_name": f"{n}.png", "text": "a"}) for n in range(2))
        (tmp_path / split / "metadata.jsonl").write_text("\n".join(lines))
    assert splits(tmp_path) == {
        f"{f}/{n}.png": s for f, s in (("train", "train"), ("validation", "val")) for n in (0, 1)
    }


def test_the_coco_2014_layouts(tmp_path):
    files = {n: f"{'train' if n < 20 else 'val'}2014/{n}.png" for n in range(26)}
    save_pictures(tmp_path, files.values())
    (tmp_path / "annotations").mkdir()
    for split, ids in (("train", range(20)), ("val", range(20, 26))):
        images = [{"id": n, "file_name": f"{n}.png"} for n in ids]
        value = {"images": images, "annotations": [{"image_id": n, "caption": "a"} for n in ids]}
        (tmp_path / f"annotations/captions_{split}2014.json").write_text(json.dumps(value))
    assert Counter(splits(tmp_path, Coco2014(holdout=9)).values()) == {"train": 18, "holdout": 2, "val": 6}

    labels = ["train"] * 20 + ["restval", "restval", "val", "val", "test", "test"]
    images = [
        {
            "filepath": files[n].split("/")[0],
            "filename": f"{n}.png",
            "cocoid": n,
            "split": s,
            "sentences": [{"raw": "a"}],
        }
        for n, s in enumerate(labels)
    ]
    (tmp_path / "dataset_coco.json").write_text(json.dumps({"images": images}))
    karpathy = CocoKarpathy(captions="dataset_coco.json")
    assert Counter(splits(tmp_path, karpathy).values()) == {"train": 22, "val": 2, "test": 2}
    shutil.copy(tmp_path / files[25], tmp_path / files[0])
    assert Counter(splits(tmp_path, karpathy).values()) == {"train": 21, "val": 2, "test": 2}
    (tmp_path / files[25]).write_bytes(b"")
    with pytest.raises(CutlineError, match=r"official evaluation split .*25.png"):
        splits(tmp_path, karpathy)


def test_kaggles_flickr8k_is_split_here(tmp_path):
    (folder_of(tmp_path, 30) / "captions.csv").rename(tmp_path / "captions.txt")
    (tmp_path / "photos").rename(tmp_path / "Images")
    assert set(splits(tmp_path, Flickr8k()).values()) == {"train", "val", "test"}


def test_the_real_sets(real_data):
    assert Counter(splits(real_data / "flickr8k", Flickr8k()).values()) == {"train": 6000, "val": 1000, "test": 1000}
    coco = splits(real_data / "coco2017-tiny", Coco2017(holdout=2000))
    assert Counter(coco.values()) == {"train": 45, "holdout": 5, "val": 50}


def test_names_that_fit_both_with_and_without_their_first_directory_are_refused():
    index = PhotoIndex(["a.png", "d/a.png"])
    with pytest.raises(CutlineError, match=r"d/a.png could be that file or a.png.*remove the leading d/"):
        index.locate(["d/a.png", "d/d/a.png"])
    assert index.locate(["a.png", "d/a.png"]) == ["a.png", "d/a.png"]
