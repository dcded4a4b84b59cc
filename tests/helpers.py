"""Small models and projects for the tests."""

import contextlib
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image

from cutline.files import write_json
from cutline.kernels.machine import Machine
from cutline.models import packing
from cutline.models.decoders.base import Shapes, build_decoder
from cutline.project.recipes import compose, write_params
from cutline.runtime import Runtime
from cutline.search.rules import Rules
from cutline.text.words import END, SPECIALS, Words

ROOT = Path(__file__).parents[1]
STAGES = list(yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"])
TRANSFORMER = {"width": 32, "heads": 2, "feed_forward": 64, "layers": 2, "encoder_layers": 1}
DECODERS = {
    "transformer": {**TRANSFORMER, "dropout": 0.0, "region_dropout": 0.0},
    "attention_lstm": {"embedding": 16, "width": 48, "attention": 16, "projection": 24, "dropout": 0.0, "penalty": 0.0},
    "lstm": {"embedding": 16, "width": 48, "dropout": 0.0},
}
# Every stage of the demo, in seconds.
TINY = [
    "datasets.shapes={train: 48, val: 10, test: 7}",
    "decoders.transformer.width=32",
    "decoders.transformer.dropout=0.1",
    "train.epochs=6",
    "train.batch_size=5",
    "train.learning_rate=0.005",
    "finetune.epochs=2",
    "finetune.batch_size=5",
    *(f"{phase}.keep=cider" for phase in ("train", "finetune", "reinforce")),
    "heatmaps.photos=2",
    "report.examples=1",
    "score.meteor=false",
    "runtime.precision=float32",
    "runtime.device=cpu",
]


def cpu(**settings):
    return Machine(Runtime(**{"device": "cpu", "precision": "float32", **settings}))


def small_decoder(name, words=12, seed=0, **settings):
    """For features of (images, 5, 8)."""
    torch.manual_seed(seed)
    return build_decoder(
        name, DECODERS[name] | settings, Shapes(regions=5, channels=8, words=words, positions=20)
    ).eval()


def lively_decoder(name, words=12, seed=0):
    """A random decoder whose choices are far from even, so that its captions differ and end at different steps."""
    decoder = small_decoder(name, words, seed)
    with torch.no_grad():
        for weight in decoder.parameters():
            if weight.ndim > 1:
                weight.normal_(std=0.3)
    return decoder


def random_captions(rng, images, words=12):
    return [
        [[*rng.integers(4, words, rng.integers(1, 9)).tolist(), END] for _ in range(rng.integers(1, 5))]
        for _ in range(images)
    ]


def vocabulary_of(text, max_words=12):
    return Words([*SPECIALS, *text.split()], max_words)


RULES = Rules(vocabulary_of(""))


def pack(captions):
    return packing.pack(captions, Words.specials)


def picture(seed=0, size=(48, 32)):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(4, 6, 3), dtype=np.uint8)).resize(size)


def save_pictures(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(folder / name)


OBJECT_WORDS = "person, man, baby\ndog, puppy\nhot dog\nbus\ntrain\ntoilet\nchair, seat\nskis, ski\n"


def coco_folder(folder):
    """In COCO's layout. Every training caption names a dog, and two of the four validation photos show one."""
    for split, ids in {"train": range(20), "val": range(20, 24)}.items():
        (folder / f"{split}2017").mkdir(parents=True)
        for id in ids:
            picture(id).save(folder / f"{split}2017/{id}.jpg")
        images = [{"id": id, "file_name": f"{id}.jpg"} for id in ids]
        texts = [{"image_id": id, "caption": "a dog" if split == "train" else "a thing"} for id in ids]
        write_json(folder / f"annotations/captions_{split}2017.json", {"images": images, "annotations": texts})
    dogs = [{"image_id": id, "category_id": 1} for id in (20, 21)]
    objects = {"images": images, "categories": [{"id": 1, "name": "dog"}], "annotations": dogs}
    write_json(folder / "annotations/instances_val2017.json", objects)
    return folder


def configure(folder, *assignments, recipe="demo", base=TINY):
    folder.mkdir(parents=True, exist_ok=True)
    write_params(folder / "params.yaml", compose(recipe, [*base, *assignments]))
    return folder


def run_stages(folder, first="check", last="report"):
    """Run stage scripts in this process, without DVC."""
    with contextlib.chdir(folder):
        for stage in STAGES[STAGES.index(first) : STAGES.index(last) + 1]:
            runpy.run_path(str(ROOT / f"stages/{stage}.py"), run_name="__main__")
    return folder


def command(*arguments, cwd=None, check=True, **environment):
    """Run a program of this environment, as a user would."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | environment
    result = subprocess.run([*map(str, arguments)], cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert not check or result.returncode == 0, result.stdout[-2000:] + result.stderr[-3000:]
    return result


def tiny_smolvlm(folder, family="llama"):
    """A published SmolVLM in miniature: 32 pixels give a grid of 2 x 2."""
    from benchmarks.published import write_smolvlm

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    language = {"model_type": family, "num_key_value_heads": 2, "head_dim": 8}
    return write_smolvlm(folder, sizes | {"image_size": 32, "patch_size": 8}, sizes | language, 2, 0.2)
