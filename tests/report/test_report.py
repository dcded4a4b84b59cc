import csv
import re

import numpy as np
import pytest
from helpers import configure, picture, run_stages
from PIL import Image

from cutline.report import heatmaps
from cutline.report.heatmaps import file_name, highlight, save_heatmaps
from cutline.report.page import MAX_LEFT_OUT_ROWS, _sample_left_out
from cutline.report.phases import explain_selection
from cutline.search.captions import Caption
from cutline.training.phase import ENOUGH_REFERENCES


@pytest.mark.parametrize("size", [(300, 90), (90, 300)])
def test_a_heatmap_lands_on_the_right_spot_of_a_photo_that_is_not_square(size):
    weights = np.zeros((3, 3))
    weights[0, 2] = 1
    light = np.asarray(highlight(Image.new("RGB", size, "white"), weights))[..., 0]
    rows, columns = np.nonzero(light == light.max())
    assert rows.max() < size[1] / 3
    assert columns.min() > size[0] * 2 / 3


def test_labels_are_never_read_as_mathematics(tmp_path):
    save_heatmaps(tmp_path / "a.png", picture(), Caption("", ["$x^$", "<b>"], 0, np.ones((2, 2, 2))), by_gradient=False)
    assert Image.open(tmp_path / "a.png").width == 3 * (heatmaps.PANEL + heatmaps.GAP) + heatmaps.GAP


@pytest.mark.parametrize(("word", "photo_at"), [("dog", 0.25), ("كلب", 0.75)])
def test_panels_run_in_the_direction_of_the_script(tmp_path, word, photo_at):
    maps = np.array([[[1, 0, 0], [0, 0, 0], [0, 0, 0]]], dtype=float)
    save_heatmaps(
        tmp_path / "a.png", Image.new("RGB", (99, 99), "red"), Caption("", [word], 0, maps), by_gradient=False
    )
    sheet = Image.open(tmp_path / "a.png")
    assert sheet.getpixel((sheet.width * photo_at, sheet.height * 0.7))[:3] == (255, 0, 0)


def test_file_names_are_safe_and_distinct():
    taken = set()
    names = [file_name(photo, taken) for photo in ("a/x.jpg", "b/X.png", "../..", "<i>.jpg", "1.5")]
    assert names == ["x.png", "X-2.png", "photo.png", "_i_.png", "1.5.png"]


def test_the_curves_run_through_all_phases(project):
    rows = list(csv.DictReader((project / "metrics/curves.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == [*map(str, range(1, 10))]
    assert [row["phase"] for row in rows] == ["train"] * 6 + ["finetune"] * 2 + ["reinforce"]


def test_a_panel_says_how_much_went_to_the_pooled_vector(tmp_path):
    for name, pooled in {"none": None, "little": np.array([0.1]), "most": np.array([0.9])}.items():
        caption = Caption("", ["dog"], 0, np.ones((1, 2, 2)), pooled=pooled)
        save_heatmaps(tmp_path / f"{name}.png", picture(), caption, by_gradient=False)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 3


def test_with_init_from_the_report_describes_the_model_that_was_trained(project, tmp_path):
    settings = f"train.init_from={project / 'data/model'}", "encoder=resnet50", "decoder=lstm", "finetune.epochs=0"
    page = (run_stages(configure(tmp_path, *settings, "train.epochs=1")) / "data/report.html").read_text("utf-8")
    assert "<h1>scratch and transformer on shapes</h1>" in page
    assert not re.search("resnet50|lstm", page.partition('<pre class="long">')[2].partition("</pre>")[0])
    assert str(project) not in page
    assert "train.init_from=PATH_TO/model" in page


@pytest.mark.parametrize(
    ("keep", "selected_epoch", "caption_count", "expected"),
    [
        ("loss", 2, 10, "the lowest loss"),
        ("last", 3, 10, "the last epoch"),
        ("auto", 3, ENOUGH_REFERENCES, "the highest CIDEr"),
        ("auto", 3, ENOUGH_REFERENCES - 1, "too few to rank epochs"),
        ("auto", 0, 10, "lower CIDEr than the initial model"),
    ],
)
def test_the_selected_epoch_has_the_reason_that_training_used(keep, selected_epoch, caption_count, expected):
    assert explain_selection(keep, selected_epoch, 3, caption_count).endswith(expected)


def test_a_long_list_of_left_out_items_still_shows_a_rare_reason():
    left_out = [{"kind": "image", "name": f"{index}.jpg", "reason": "it has no caption"} for index in range(1000)]
    left_out.append({"kind": "image", "name": "last.jpg", "reason": "it is truncated"})
    rows = _sample_left_out(left_out)
    assert (len(rows), rows[-1]) == (MAX_LEFT_OUT_ROWS, left_out[-1])
