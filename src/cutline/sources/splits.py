"""Splitting photos so that none, and no copy of one, is both learnt from and evaluated on."""

from cutline.errors import CutlineError, say, some
from cutline.files import digest
from cutline.settings import Count, Settings, Share
from cutline.sources.annotations import Entry
from cutline.sources.omissions import Omission

MIN_EVALUATION_PHOTOS = 2  # CIDEr of a single photo is always 0.
SMALL_GROUP_SIZE = 5  # A group of duplicates up to this size fits any split.
Copies = list[Entry]  # One photo, in all the files that hold it.


class SplitHere(Settings):
    """How to split photos that come without a split."""

    val_share: Share = 0.1
    test_share: Share = 0.1
    split_seed: Count = 0


def make_split(
    photos: list[Copies], hashes: dict[str, str], settings: SplitHere, with_test: bool, has_find_copies: bool
) -> None:
    """Each photo's content draws its own lot, so new photos move no old ones. `hashes` is by id."""

    def lot(copies: Copies) -> float:
        original = min(copies, key=lambda entry: (len(entry.name), entry.name))  # A copy's name tends to be longer.
        return int(digest(hashes[original.id], str(settings.split_seed))[:12], 16) / 16**12

    groups = [copies for copies in photos if all(entry.split != "test" for entry in copies)]
    image_count = sum(map(len, groups))
    # Validation takes the lowest lots and test the highest.
    remaining = [(lot(copies), copies) for copies in groups]
    val, remaining = _draw_split(remaining, settings.val_share, image_count)
    test: list[Copies] = []
    if with_test and settings.test_share:
        remaining = [(1 - position, copies) for position, copies in remaining]
        test, remaining = _draw_split(remaining, settings.test_share, image_count)
    if not remaining:
        file_count = len({hashes[entry.id] for copies in groups for entry in copies})
        can_help = has_find_copies and file_count > max(len(groups), 2 * MIN_EVALUATION_PHOTOS)
        way_out = " If the copies are none, set find_copies to false." * can_help
        raise CutlineError(
            f"{len(groups)} different photos are too few to split into training and evaluation.{way_out}"
        )
    drawn = "none is given, so they are drawn here" if with_test else "val is drawn from train"
    say(f"Splits: {drawn}, with split_seed {settings.split_seed}.")
    train = [copies for _, copies in remaining]
    if sizes := [len(copies) for copies in train if _is_oversized(copies, settings.val_share, image_count)]:
        say(f"Groups of duplicates in train that would dominate an evaluation split: {some(sizes)} images.")
    for split, members in (("val", val), ("test", test), ("train", train)):
        for copies in members:
            for entry in copies:
                entry.split = split


def _draw_split(
    groups: list[tuple[float, Copies]], share: float, image_count: int
) -> tuple[list[Copies], list[tuple[float, Copies]]]:
    """The groups whose position in [0, 1] is below `share`, and the remaining groups with their positions.

    At least `MIN_EVALUATION_PHOTOS` are drawn. An oversized group is drawn only to reach that, smallest first.
    """

    def get_priority(group: tuple[float, Copies]) -> tuple[int, float]:
        position, copies = group
        return len(copies) if _is_oversized(copies, share, image_count) else 0, position

    order = sorted(groups, key=get_priority)
    count = max(MIN_EVALUATION_PHOTOS, sum(get_priority(group) < (0, share) for group in order))
    return [copies for _, copies in order[:count]], order[count:]


def _is_oversized(copies: Copies, share: float, image_count: int) -> bool:
    """Whether the group is more than half of the expected size of a split with this `share`."""
    return len(copies) > max(SMALL_GROUP_SIZE, share * image_count / 2)


def leaked_copies(photos: list[Copies]) -> dict[str, Omission]:
    """By id, why each copy must leave training. Evaluation splits stay whole, so that their scores still compare."""
    leaks = {}
    for copies in photos:
        last = max(copies, key=lambda entry: (None, "train", "holdout", "val", "test").index(entry.split))
        for entry in copies:
            if entry.split != last.split and entry.split in ("train", "holdout"):
                reason = f"it is in {entry.split} and duplicates {last.display_name}, which is in {last.split}"
                leaks[entry.id] = Omission("image", entry.display_name, reason)
    return leaks
