import random

import numpy as np
import pytest
from helpers import picture
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from cutline.errors import CutlineError
from cutline.models.record import Record
from cutline.photos import confirmation
from cutline.photos.copies import identify, match_copies
from cutline.photos.pixels import open_photo
from cutline.photos.table import Photos
from cutline.sources import shapes


def matched(folder, images):
    paths = [folder / f"{number}.bmp" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    return match_copies(paths, [*map(identify, paths)])


def photos(identities):
    ids = [str(number) for number in range(len(identities))]
    return Photos(ids, ids, ids, *map(list, zip(*identities, strict=True)))


def product(number):
    """Bottles that differ in a small label only."""
    pen = ImageDraw.Draw(image := Image.new("RGB", (256, 256), "white"))
    pen.rectangle((100, 60, 156, 200), (40, 90, 160))
    pen.rectangle((left := 104 + 8 * (number % 5), top := 70 + 8 * (number // 5), left + 7, top + 7), "white")
    return image


@given(st.integers(0, 999), st.integers(90, 300), st.sampled_from(["jpg", "webp", "png"]), st.integers(50, 95))
def test_a_photo_that_is_saved_again_is_found(tmp_path_factory, seed, width, suffix, quality):
    paths = [tmp_path_factory.mktemp("copies") / name for name in ("a.jpg", "other.jpg", f"copy.{suffix}")]
    picture(seed, (333, 251)).save(paths[0], quality=90)
    picture(seed + 1, (333, 251)).save(paths[1], quality=90)
    Image.open(paths[0]).resize((width, width * 3 // 4)).save(paths[2], quality=quality)
    assert match_copies(paths, [*map(identify, paths)])[0] == [[0, 2], [1]]


def test_a_copy_is_found_whether_its_profile_was_applied_or_dropped(tmp_path, swapped_profile):
    paths = [tmp_path / name for name in ("a.png", "dropped.jpg", "applied.jpg")]
    (image := picture(size=(200, 150))).save(paths[0], icc_profile=swapped_profile)
    image.save(paths[1])
    open_photo(paths[0], 200).save(paths[2])
    assert match_copies(paths, [*map(identify, paths)])[0] == [[0, 1, 2]]


def test_photos_that_look_alike_stay_different(tmp_path):
    things = shapes.make_scene(random.Random(0))
    moved = [shapes.Thing(t.colour, t.shape, t.place, tuple(edge + 3 for edge in t.box)) for t in things]
    scenes = [shapes.draw(scene, random.Random(0)) for scene in (things, moved)]
    plain = [Image.new("RGB", (32, 32), (grey,) * 3) for grey in range(5)]
    groups, _ = matched(tmp_path, [*map(product, range(30)), *scenes, *plain, product(3).resize((200, 200))])
    assert [group for group in groups if len(group) > 1] == [[3, 37]]


def test_a_model_knows_copies_of_its_photos_and_not_their_look_alikes(tmp_path):
    _, known = matched(tmp_path, [picture(0), *map(product, range(10)), picture(1), picture(0).resize((60, 40))])
    (record := Record()).add_photos(photos(known[:6]))
    record.save(tmp_path)
    with pytest.raises(CutlineError, match=r"trained on 1 of the photos .*: 6\."):
        Record.read(tmp_path).require_unseen(photos(known[6:]))


def test_a_record_without_signatures_knows_identical_files(tmp_path):
    _, known = matched(tmp_path, [picture(0), picture(1)])
    (tmp_path / "training.json").write_text(f'{{"epochs": [], "settings": {{}}, "photos": ["{known[1].hash}"]}}')
    with pytest.raises(CutlineError, match=r"trained on 1 of the photos .*: 1\."):
        Record.read(tmp_path).require_unseen(photos(known))


def draw_invoice(total, size, font_size):
    pen = ImageDraw.Draw(image := Image.new("RGB", size, "white"))
    font = ImageFont.load_default(font_size)
    pen.rectangle((0, 0, size[0], size[1] // 10), "navy")
    for row in range(6):
        pen.text((30, size[1] // 5 + 2 * font_size * row), f"Item {row}: widget, 12.50", "black", font)
    pen.text((size[0] // 2, size[1] * 4 // 5), f"Total {total}.00", "black", font)
    return image


@pytest.mark.parametrize(("size", "font_size"), [((400, 520), 12), ((800, 1100), 16)])
def test_invoices_that_differ_in_one_digit_are_not_duplicates(tmp_path, size, font_size):
    paths = [tmp_path / f"{number}.jpg" for number in range(13)]
    invoices = [draw_invoice(120 + digit, size, font_size) for digit in range(10)]
    for invoice, path in zip(invoices, paths[:10], strict=True):
        invoice.save(path, quality=90)
    invoices[8].save(paths[10], quality=50)
    invoices[4].resize((size[0] * 3 // 4, size[1] * 3 // 4), Image.Resampling.LANCZOS).save(paths[11], quality=85)
    invoices[0].resize((60, 80)).save(paths[12], quality=95)  # Too small to show a total, so it matches every invoice.
    groups, _ = match_copies(paths, [*map(identify, paths)])
    assert len(groups) == 10
    assert [[index for index in group if index < 12] for group in groups if {10, 11} & {*group}] == [[4, 11], [8, 10]]


def draw_frames(count):
    """Frames of a fixed camera: one background, sensor noise, and a small object that is never in the same place."""
    rng, background = np.random.default_rng(0), np.asarray(picture(size=(96, 96))) // 2
    for position in rng.permutation(30 * 30)[:count]:
        frame = background + rng.integers(4, size=background.shape, dtype=np.uint8)
        top, left = 3 * np.array(divmod(position, 30))
        frame[top : top + 4, left : left + 4] = 255
        yield Image.fromarray(frame)


def test_frames_of_a_fixed_camera_need_a_constant_number_of_comparisons_each(tmp_path, monkeypatch):
    comparisons, compare = [], confirmation.WitnessTable.compare_descriptors

    def count_comparison(*arguments):
        comparisons.append(None)
        return compare(*arguments)

    monkeypatch.setattr(confirmation.WitnessTable, "compare_descriptors", count_comparison)
    frames = [*draw_frames(150)]
    groups, _ = matched(tmp_path, [*frames, frames[7].resize((90, 90))])
    assert [group for group in groups if len(group) > 1] == [[7, 150]]
    assert 100 < len(comparisons) < 450


def test_a_slowly_changing_scene_does_not_chain_into_one_group(tmp_path):
    frames = [Image.fromarray(np.asarray(picture()) // 2 + level) for level in range(40)]
    groups, _ = matched(tmp_path, frames)
    assert max(max(group) - min(group) for group in groups) <= 2 * confirmation.COARSE_LEVELS


def test_groups_do_not_depend_on_the_order_of_the_paths(tmp_path):
    groups, _ = matched(tmp_path, frames := [Image.fromarray(np.asarray(picture()) // 2 + n) for n in range(20)])
    reversed_groups, _ = matched(tmp_path, frames[::-1])
    assert {frozenset(19 - index for index in group) for group in reversed_groups} == {*map(frozenset, groups)}
