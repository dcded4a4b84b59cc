"""JPEGs to time, and the way from their files to the feature store."""

import shutil
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks import twins
from benchmarks.timing import Race, race, seconds
from cutline.features.extraction import extract
from cutline.files import digest
from cutline.kernels.machine import Machine
from cutline.models.encoders.encoder import Encoder
from cutline.photos.pixels import load_pixels
from cutline.photos.table import Photos


def write_jpegs(folder: Path, count: int) -> list[str]:
    """640 x 480 and about 160 kB, like COCO's."""
    rng = np.random.default_rng(0)
    for number in range(count):
        smooth = Image.fromarray(rng.integers(30, 226, (30, 40, 3), np.uint8)).resize((640, 480))
        grainy = np.asarray(smooth) + rng.integers(-14, 15, (480, 640, 1))
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.jpg", quality=93)
    return [str(folder / f"{number}.jpg") for number in range(count)]


def features(machine: Machine, photos: int) -> Race:
    """The whole extraction, from JPEG files and saved weights to the store, against the encoder on ready pixels."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch), twins.folder() / "cutline"
        names = [str(number) for number in range(photos)]
        paths = (write_jpegs(folder, 64) * photos)[:photos]
        table = Photos(names, paths, ["train"] * photos, [digest(Path(path).read_bytes()) for path in paths])
        encoder = Encoder.load(model).to(machine.device).for_inference(machine.dtype)
        pixels = torch.randint(256, (machine.encoder_batch, 224, 224, 3), dtype=torch.uint8, device=machine.device)

        def ours() -> None:
            extract(model, table, folder / "features.h5", folder / "scratch", machine)
            (folder / "features.h5").unlink()
            shutil.rmtree(folder / "scratch")

        def bare() -> None:
            with torch.inference_mode(), machine.autocast():
                for _ in range(photos // len(pixels)):
                    encoder(pixels)

        return race(ours, bare, photos, "photos/s", "the bare encoder", rounds=3, warm_up=False)


def jpegs_per_core_second() -> float:
    with tempfile.TemporaryDirectory() as scratch:
        paths = cycle(write_jpegs(Path(scratch), 32))
        return round(1 / seconds(lambda: load_pixels(next(paths), 224), 1))
