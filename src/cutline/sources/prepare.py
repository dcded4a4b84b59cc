"""From a data set's annotations to checked, split tables of photos and captions."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from cutline.cpus import count_available_cpus
from cutline.errors import CutlineError, say, some
from cutline.files import digest
from cutline.photos.copies import Identity, identify, match_copies
from cutline.photos.pixels import PhotoError
from cutline.photos.table import COLUMNS, SCORED_SPLITS, coco_id
from cutline.progress import progress_bar
from cutline.sources.annotations import NO_CAPTION, Annotations, Entry
from cutline.sources.datasets import Custom, Dataset
from cutline.sources.omissions import Omission, make_relative
from cutline.sources.splits import MIN_EVALUATION_PHOTOS, SplitHere, leaked_copies, make_split
from cutline.tables import printable


@dataclass
class Prepared:
    entries: list[Entry]
    identities: dict[str, Identity]  # By id.
    left_out: list[Omission]  # Every count and message of what was left out derives from this list.
    beyond_limit: int = 0  # The number of images that `limit` and `train_limit` cut.
    limit_reason: str = ""

    @property
    def photos_left_out(self) -> list[str]:
        """A message for each image in `left_out`."""
        return [str(omission) for omission in self.left_out if omission.kind == "image"]

    @property
    def notes(self) -> list[str]:
        """A message for `beyond_limit`, and one for each caption in `left_out`."""
        notes = [str(omission) for omission in self.left_out if omission.kind == "caption"]
        if self.beyond_limit:
            notes.insert(0, f"{self.beyond_limit:,} images and their captions, as {self.limit_reason}")
        return notes

    def images(self) -> pd.DataFrame:
        rows = [(e.id, e.name, e.split, *self.identities[e.id], e.embedded) for e in self.entries]
        return pd.DataFrame(rows, columns=COLUMNS)

    def captions(self) -> pd.DataFrame:
        return pd.DataFrame([(e.id, text) for e in self.entries for text in e.captions], columns=["image_id", "text"])

    def references(self, split: str) -> dict[str, object]:
        """A split's captions in COCO's format."""
        entries = [entry for entry in self.entries if entry.split == split]
        return {
            "images": [{"id": coco_id(entry.id), "file_name": entry.name} for entry in entries],
            "annotations": [
                {"id": number, "image_id": coco_id(id), "caption": text}
                for number, (id, text) in enumerate((e.id, text) for e in entries for text in e.captions)
            ],
        }

    def statistics(self) -> dict[str, object]:
        captions: Counter[str | None] = Counter()
        for entry in self.entries:
            captions[entry.split] += len(entry.captions)
        photos = Counter(entry.split for entry in self.entries)
        return {
            "photos": photos,
            "captions": captions,
            "left_out": [asdict(omission) for omission in self.left_out],
            "beyond_limit": self.beyond_limit,
        }


def prepare(
    dataset: Dataset, root: Path, limit: int | None, embedded: Path | None = None, train_limit: int | None = None
) -> Prepared:
    """Pictures that lie inside a caption file are written below `embedded`."""
    found = dataset.read(root, embedded)
    return split_up(ordered(found), dataset, root, limit, found.left_out, train_limit)


def ordered(found: Annotations) -> list[Entry]:
    """The entries in an order that has nothing to do with their names, once the guesses behind them are printed."""
    entries = sorted(found.entries.values(), key=lambda entry: digest(entry.id))
    _tell(found, entries)
    return entries


def usable(entries: list[Entry], dataset: Dataset, root: Path, omissions: list[Omission]) -> Prepared:
    """The entries that have a caption and a readable image. The others are appended to the reader's `omissions`."""
    identities, faults = inspect(entries, root)
    lost = [entry for entry in entries if entry.id in faults]
    if dataset.official and (official := [faults[e.id] for e in lost if e.split in SCORED_SPLITS]):
        raise CutlineError(f"photos of an official evaluation split cannot be used: {some(official, 3)}. Restore them.")
    if len(lost) > len(entries) / 100:
        raise CutlineError(
            f"{len(lost):,} of {len(entries):,} photos cannot be used, which is over 1%: "
            f"{some(faults.values(), 3)}. Mend them, or remove their captions."
        )
    if dataset.official and (bare := [e.name for e in entries if e.split in SCORED_SPLITS and not e.captions]):
        raise CutlineError(f"photos of an official evaluation split have no caption: {some(bare)}.")
    for entry in entries:
        if not entry.captions:
            faults.setdefault(entry.id, Omission("image", entry.display_name, NO_CAPTION))
    kept = [entry for entry in entries if entry.id not in faults]
    return Prepared(kept, identities, [*sorted(faults.values(), key=str), *make_relative(omissions, root)])


def split_up(
    entries: list[Entry],
    dataset: Dataset,
    root: Path,
    limit: int | None,
    omissions: list[Omission],
    train_limit: int | None = None,
) -> Prepared:
    entry_count = len(entries)
    given = {entry.split for entry in entries}
    if None in given and len(given) > 1:
        unsplit = some(entry.name for entry in entries if entry.split is None)
        raise CutlineError(f"some photos have a split and these have none: {unsplit}. Give each one a split.")
    if limit:
        # Photos that are yet to be split are cut to enough for a full share of each split.
        entries = limited(entries, 20 * limit if None in given else limit)
    if "val" in given:  # Otherwise the evaluation splits are yet to be drawn from the training images.
        entries = limited(entries, None, train_limit)

    beyond_limit = entry_count - len(entries)
    checked = usable(entries, dataset, root, omissions)
    entries, identities = checked.entries, checked.identities

    if isinstance(dataset, Custom) and not dataset.find_copies:
        identities = {id: identity._replace(signature="") for id, identity in identities.items()}
    rows, known = match_copies([entry.path(root) for entry in entries], [identities[entry.id] for entry in entries])
    identities = {entry.id: identity for entry, identity in zip(entries, known, strict=True)}
    groups = [[entries[row] for row in group] for group in rows]
    if copies := [group for group in groups if len(group) > 1]:
        examples = some(" = ".join(entry.name for entry in group[:3]) for group in copies[:2])
        say(printable(f"Photos that have copies: {len(copies):,}, such as {examples}."))
    leaks = leaked_copies(groups)
    left_out = [*sorted(leaks.values(), key=str), *checked.left_out]
    if isinstance(dataset, SplitHere) and "val" not in given:
        hashes = {id: identity.hash for id, identity in identities.items()}
        make_split(groups, hashes, dataset, None in given, has_find_copies=isinstance(dataset, Custom))
    remaining = [entry for entry in entries if entry.id not in leaks]
    entries = limited(remaining, limit, train_limit)
    beyond_limit += len(remaining) - len(entries)
    limits = {"limit": limit, "train_limit": train_limit}
    limit_reason = " and ".join(f"{name} is {value}" for name, value in limits.items() if value)
    counts = Counter(entry.split for entry in entries)
    for split in ("train", "val", *counts):
        if counts[split] < (least := 1 if split == "train" else MIN_EVALUATION_PHOTOS):
            reasons = f" Left out: {some(left_out, 2)}." if left_out else ""
            raise CutlineError(f"the {split} split has {counts[split]} photos and needs at least {least}.{reasons}")
    entries.sort(key=lambda entry: (entry.split, entry.name))
    return Prepared(entries, identities, left_out, beyond_limit, limit_reason)


def _tell(found: Annotations, entries: list[Entry]) -> None:
    """Print every guess, and enough of the result to check it by, before anything can fail on a wrong one."""
    lines = [*found.decisions]
    if len(lines) > 12:  # Each shard adds a line.
        lines[8:-3] = [f"... and {len(lines) - 11:,} more."]
    lines += found.format_adjustments()
    if any(entry.split for entry in entries) and not any(line.startswith("Splits") for line in found.decisions):
        lines.append("Splits: as the caption file gives them.")
    lines.append(f"Found {sum(len(entry.captions) for entry in entries):,} captions for {len(entries):,} photos:")
    lines += (f"  {entry.display_name}: {caption[:100]}" for entry in entries[:3] for caption in entry.captions[:1])
    say("\n".join(map(printable, lines)))


def limited(entries: list[Entry], limit: int | None, train_limit: int | None = None) -> list[Entry]:
    """The first `limit` entries of each split, and at most `train_limit` of the training split."""
    counts: Counter[str | None] = Counter()
    kept = []
    for entry in entries:
        counts[entry.split] += 1
        bounds = (limit, train_limit) if entry.split == "train" else (limit,)
        if all(bound is None or counts[entry.split] <= bound for bound in bounds):
            kept.append(entry)
    return kept


def _identity(root: Path, entry: Entry) -> Identity | Omission:
    if not entry.embedded and (os.path.isabs(entry.name) or ".." in entry.name.replace("\\", "/").split("/")):
        return Omission("image", entry.display_name, "it is not in the data directory")
    path = entry.path(root)
    try:
        return identify(path)  # This decodes it to the end, and nothing less finds half a JPEG.
    except PhotoError as error:
        reason = str(error).removeprefix(f"{path}: ").replace(str(path), entry.display_name)
        return Omission("image", entry.display_name, reason)


def inspect(entries: list[Entry], root: Path) -> tuple[dict[str, Identity], dict[str, Omission]]:
    """By id: the identity of each usable photo, and what is wrong with each other one."""
    identities, faults = {}, {}
    with (
        ThreadPoolExecutor(min(16, count_available_cpus())) as pool,
        progress_bar(total=len(entries), desc="photos", unit="photo") as bar,
    ):
        for start in range(0, len(entries), 1024):
            chunk = entries[start : start + 1024]
            for entry, result in zip(chunk, pool.map(partial(_identity, root), chunk), strict=True):
                if isinstance(result, Identity):
                    identities[entry.id] = result
                else:
                    faults[entry.id] = result
            bar.update(len(chunk))
    return identities, faults
