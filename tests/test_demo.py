"""The demo recipe, with less fine-tuning: it learns, and its heatmaps point at the right things."""

import numpy as np
import pytest
from helpers import configure, run_stages

from cutline import Captioner
from cutline.files import read_json
from cutline.sources.shapes import CELL


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_stages(
        configure(tmp_path_factory.mktemp("demo"), base=["score.meteor=false", "finetune.epochs=1"]), last="score"
    )


@pytest.mark.parametrize("decoding", ["greedy", "beam3"])
def test_the_demo_learns(demo, decoding):
    assert read_json(demo / f"metrics/scores/val-{decoding}.json")["BLEU-4"] >= 0.6


def test_the_map_of_a_colour_or_shape_word_peaks_on_its_thing(demo):
    scenes = [scene for scene in read_json(demo / "data/source/scenes.json")["images"] if scene["split"] == "val"]
    captions = Captioner.load(demo / "data/model").caption(demo / "data/source" / s["filename"] for s in scenes)
    hits = []
    for scene, caption in zip(scenes, captions, strict=True):
        boxes = {thing[key]: thing["box"] for thing in scene["things"] for key in ("colour", "shape")}
        for word, weights in zip(caption.words, caption.attention, strict=True):
            if word in boxes:
                (left, top, right, bottom), peak = boxes[word], np.unravel_index(weights.argmax(), weights.shape)
                y, x = (np.array(peak) + 0.5) * CELL
                hits.append(left <= x <= right and top <= y <= bottom)
    print(f"{np.mean(hits):.1%} of {len(hits)} maps peak on their thing")
    assert len(hits) > 4 * len(scenes)
    assert np.mean(hits) >= 0.7
