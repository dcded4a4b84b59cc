import multiprocessing

import numpy as np
import pytest
from helpers import cpu, pack, random_captions, save_pictures, vocabulary_of
from hypothesis import given
from hypothesis import strategies as st

from cutline.photos.augment import Augmentation, augmented_pixels, may_flip
from cutline.photos.pixels import PhotoError, load_pixels
from cutline.text.words import START
from cutline.training.batches import Examples, Pixels

HOW = Augmentation(crop=0.7, flip=True, jitter=0.2)


@pytest.fixture
def examples(tmp_path):
    save_pictures(tmp_path, names := [f"{number}.png" for number in range(7)])
    source = Pixels([str(tmp_path / name) for name in names], 8, HOW, [True] * 7)
    return Examples(source, [["a", "a b", "b b b"]] * 7, vocabulary_of("a b"), captions_per_photo=2)


def contents(batches):
    return [(batch.rows.tolist(), batch.images.tolist(), batch.captions.table.tolist()) for batch in batches]


@given(st.integers(0, 999), st.integers(1, 5))
def test_packing_loses_and_adds_nothing(seed, images):
    captions = random_captions(np.random.default_rng(seed), images)
    packed = pack(captions)
    assert len(packed.slot.unique()) == len(packed.targets) == sum(len(c) for group in captions for c in group)
    for image, group in enumerate(captions):
        for number, caption in enumerate(group):
            mine = packed.caption == image * packed.most_captions + number
            assert (packed.targets[mine].tolist(), packed.inputs[mine].tolist()) == (caption, [START, *caption[:-1]])


@pytest.mark.parametrize("method", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()])
def test_workers_give_the_same_batches(examples, method):
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method(method, force=True)
    try:
        assert contents(examples.shuffled(2, 0, 1, cpu(workers=2))) == contents(examples.shuffled(2, 0, 1, cpu()))
    finally:
        multiprocessing.set_start_method(before, force=True)


def test_a_workers_error_comes_back_plain(examples, tmp_path):
    (tmp_path / "3.png").write_bytes(b"")
    with pytest.raises(PhotoError, match=r"^\S+3.png: the file is empty$"):
        list(examples.shuffled(2, 0, 1, cpu(workers=1)))


def test_a_resumed_epoch_has_the_same_batches_and_the_next_has_others(examples):
    whole = contents(examples.shuffled(2, 0, 1, cpu()))
    assert contents(examples.shuffled(2, 0, 1, cpu(), skip=2)) == whole[2:]
    assert contents(examples.shuffled(2, 0, 2, cpu())) != whole


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_processes_share_out_every_photo_once(examples, size):
    rows, steps = [], set()
    for rank in range(size):
        machine = cpu(micro_batch=1)
        machine.rank, machine.size = rank, size
        batches = list(examples.shuffled(3, 0, 1, machine))
        rows += [row for batch in batches if not batch.filler for row in batch.rows]
        steps.add(sum(batch.ends_step for batch in batches))
    assert (sorted(rows), steps) == (list(range(7)), {3})


def test_a_photo_whose_caption_names_a_side_is_never_mirrored(tmp_path):
    assert may_flip([["a dog", "a dog on the Left"], ["the dog"]]) == [False, True]
    assert may_flip([["ein Hund links und eine Katze"]]) == [False]
    save_pictures(tmp_path, ["a.png"])
    path, how = str(tmp_path / "a.png"), Augmentation(crop=1, flip=True, jitter=0)
    for allowed, outcomes in ((False, {True}), (True, {True, False})):
        drawn = (augmented_pixels(path, 8, how, allowed, np.random.default_rng(seed)) for seed in range(9))
        assert {np.array_equal(pixels, load_pixels(path, 8)) for pixels in drawn} == outcomes
