"""The photos of any data set on which a model is to be evaluated, with their captions if they have any."""

import re
from pathlib import Path, PurePosixPath

from cutline.errors import CutlineError, say, some
from cutline.photos.folders import is_mask, is_photo, is_unsupported_image, list_files
from cutline.photos.table import SCORED_SPLITS
from cutline.sources.annotations import SPLITS, UNSUPPORTED_FORMAT, Annotations, Entry, NoCaptions
from cutline.sources.datasets import Dataset
from cutline.sources.names import PhotoIndex
from cutline.sources.omissions import Omission
from cutline.sources.prepare import Prepared, inspect, limited, ordered, split_up, usable

COCO_NAME = re.compile(r"(?:COCO_[a-z]+20\d\d_)?(\d{12})\.jpg")
ALL = "all"


def guess_dataset(root: Path) -> str:
    """The public set that a folder is laid out as, or `custom`."""
    signs = {
        "coco2017": ("annotations/captions_val2017.json", "annotations/image_info_test*2017.json"),
        "coco2014": ("annotations/captions_val2014.json", "annotations/image_info_test2014.json"),
        "coco_karpathy": ("dataset_coco.json", "annotations/dataset_coco.json"),
        "flickr8k": ("Flickr8k.token.txt", "*/Flickr8k.token.txt"),
        "shapes": ("scenes.json",),
    }
    found = [name for name, patterns in signs.items() if any(any(root.glob(pattern)) for pattern in patterns)]
    if len(found) > 1:
        raise CutlineError(f"{root} could be read as {some(found)}. Name one with --dataset.")
    return found[0] if found else "custom"


def read_evaluation_set(dataset: Dataset, root: Path, split: str | None, limit: int | None, scratch: Path) -> Prepared:
    """A split as `prepare` makes it. By default it is test, or else val, or all of a set that gives no split."""
    split = split and SPLITS.get(split.lower(), split)
    try:
        found = dataset.read_for(split, root, scratch)
    except NoCaptions as error:
        return _without_captions(error.found, root, limit)
    entries = ordered(found)
    given = {entry.split for entry in entries}
    split = split or next((name for name in reversed(SCORED_SPLITS) if name in given), ALL)
    # Every other split is drawn by `prepare`, or loses its copies there.
    if split == ALL or (split in SCORED_SPLITS and split in given):
        chosen = [entry for entry in entries if split in (ALL, entry.split)]
        prepared = usable(limited(chosen, limit), dataset, root, found.left_out)
    else:
        prepared = split_up(entries, dataset, root, limit, found.left_out)
        if split not in (splits := {entry.split for entry in prepared.entries}):
            raise CutlineError(f"there is no split {split!r}. The choices are: {some(sorted({*splits, ALL}))}.")  # type: ignore[type-var]
        prepared.entries = [entry for entry in prepared.entries if entry.split == split]
    prepared.entries.sort(key=lambda entry: entry.name)
    say(f"Evaluating {len(prepared.entries):,} photos: " + ("all of them." if split == ALL else f"the {split} split."))
    return prepared


def _without_captions(listed: Annotations | None, root: Path, limit: int | None) -> Prepared:
    """A test server wants a caption for every photo, so an unreadable one is an error."""
    files = list_files(root)
    photos = [file for file in files if is_photo(file) and not is_mask(file)]
    if listed and (entries := [*listed.entries.values()]):
        for entry, path in zip(entries, PhotoIndex(photos).locate([entry.name for entry in entries]), strict=True):
            entry.name = path or entry.name
        source = "those that the data set gives"
    elif all(numbers := [COCO_NAME.fullmatch(PurePosixPath(photo).name) for photo in photos]):
        entries = [Entry(str(int(number[1])), photo) for number, photo in zip(numbers, photos, strict=True) if number]
        source = "the numbers in their names, as in COCO"
    else:
        entries, source = [Entry(photo, photo) for photo in photos], "their paths"
    if len({entry.id for entry in entries}) < len(entries):
        raise CutlineError(f"some photos in {root} have the same number in their names. Name the folder of one set.")
    entries = limited(entries, limit)
    say(f"Found {len(entries):,} photos and no captions. Their ids are {source}.")
    identities, faults = inspect(entries, root)
    if faults:
        raise CutlineError(f"{len(faults):,} photos cannot be used: {some(faults.values(), 3)}. Restore them.")
    omissions = [Omission("image", file, UNSUPPORTED_FORMAT) for file in files if is_unsupported_image(file)]
    return Prepared(entries, identities, omissions)
