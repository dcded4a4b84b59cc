from collections import Counter

import pytest

from cutline.errors import CutlineError
from cutline.files import digest
from cutline.sources.annotations import Entry
from cutline.sources.splits import SplitHere, make_split


def split_groups(sizes, seed=0):
    """The split of each group of duplicates."""
    groups = [[Entry(f"{group}-{n}", f"{group}-{n}") for n in range(size)] for group, size in enumerate(sizes)]
    hashes = {entry.id: entry.id for group in groups for entry in group}
    make_split(groups, hashes, SplitHere(split_seed=seed), with_test=True, has_find_copies=True)
    assert all(len({entry.split for entry in group}) == 1 for group in groups)
    return [group[0].split for group in groups]


@pytest.mark.parametrize("seed", range(20))
def test_a_large_group_of_duplicates_stays_in_train(seed):
    splits = split_groups([800] + [1] * 20, seed)
    assert splits[0] == "train"
    assert min(splits.count("val"), splits.count("test")) >= 2


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_groups_are_split_by_their_hash_alone(seed):
    positions = [int(digest(f"{group}-0", str(seed))[:12], 16) / 16**12 for group in range(300)]
    expected = ["val" if position < 0.1 else "test" if position >= 0.9 else "train" for position in positions]
    assert split_groups([1, 3, 12] * 100, seed) == expected


def test_if_every_group_is_large_the_smallest_are_evaluated():
    splits = split_groups([50, 51, 52, 53, 100, 200])
    assert Counter(splits[:4]) == {"val": 2, "test": 2}


def test_find_copies_is_suggested_only_if_it_gives_enough_images():
    with pytest.raises(CutlineError, match="find_copies"):
        split_groups([5, 5])
    with pytest.raises(CutlineError, match=r"evaluation\.$"):
        split_groups([2, 1])
