"""Encoding every photo into a feature store, without encoding any photo twice."""

import shutil
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from cutline.errors import CutlineError, say
from cutline.features.fingerprint import fingerprint
from cutline.features.loading import prefetch
from cutline.features.prepared import read_prepared
from cutline.features.store import FeatureStore
from cutline.files import digest, link, read_json, replacing, require_space, write_json
from cutline.kernels.machine import Machine
from cutline.models.encoders.encoder import Encoder, EncoderSpec
from cutline.photos.pixels import load_pixels
from cutline.photos.table import Photos
from cutline.progress import progress_bar
from cutline.settings import Settings


class FeatureSettings(Settings):
    """The `features` section of params.yaml."""

    int8: bool = False


def extract(
    encoder: Path,
    photos: Photos,
    output: Path,
    scratch: Path,
    machine: Machine,
    earlier: Path | None = None,
    int8: bool = False,
) -> int:
    """Write the photos' features to `output`, and return how many photos had to be encoded.

    Rows that the store `earlier` holds for the same encoder are copied. The work stays in `scratch`, from
    where a second call resumes it, until the caller deletes it. `int8` quantizes the encoder on a device that
    supports it.
    """
    photos.require_files()
    int8 = int8 and machine.supports_int8
    identity = fingerprint(encoder, int8)
    old = FeatureStore(earlier) if earlier else None
    if old and (old.fingerprint, old.ids, old.hashes) == (identity, photos.ids, photos.hashes):
        if machine.main:
            say(f"Encoding 0 of {len(photos):,} photos: their stored features are still valid.")
            link(old.path, output)
        return 0
    folder = scratch / digest(identity, *photos.ids, *photos.hashes)
    if machine.main and not (folder / "features.h5").exists():
        _lay_out(folder, photos, EncoderSpec.read(encoder).shape, identity, old)
    machine.wait()
    store = FeatureStore(folder / "features.h5")
    done = np.zeros(len(photos), dtype=bool)
    for path in folder.glob("done-*.json"):
        done[read_json(path)] = True
    machine.wait()

    def checkpoint() -> None:
        store.sync()
        write_json(folder / f"done-{machine.rank}.json", np.flatnonzero(done).tolist(), indent=None)

    # Each process records whole batches from the front of its share, so that a resumed run forms the same batches.
    todo, size = np.flatnonzero(~done), machine.encoder_batch
    batches = [todo[start : start + size] for start in range(0, len(todo), size)][machine.rank :: machine.size]
    if machine.main:
        precision = "int8" if int8 else machine.precision
        say(f"Encoding {len(todo):,} of {len(photos):,} photos on {machine.device.type} in {precision}.")
    saved_at = time.monotonic()
    encoded = encode_batches(encoder, [photos.take(rows) for rows in batches], machine, int8)
    with progress_bar(total=len(todo), desc="features", unit="photo", disable=not machine.main or not batches) as bar:
        for rows, features in zip(batches, encoded, strict=True):
            store.write(rows, features)
            done[rows] = True
            bar.update(min(len(rows) * machine.size, len(todo) - bar.n))
            if time.monotonic() - saved_at >= machine.runtime.checkpoint_seconds / 4:
                checkpoint()
                saved_at = time.monotonic()
    checkpoint()
    machine.wait()
    if machine.main:
        link(store.path, output)
    return len(todo)


def _lay_out(folder: Path, photos: Photos, shape: tuple[int, int], identity: str, old: FeatureStore | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    require_space(folder, 2 * len(photos) * shape[0] * shape[1], "the features")
    with replacing(folder / "features.h5") as path:
        store = FeatureStore.create(path, photos.ids, photos.hashes, shape, identity)
        if old and old.fingerprint == identity:
            sources = old.rows_of(photos.hashes)
            known = np.flatnonzero(sources >= 0)
            for start in range(0, len(known), 256):
                store.write(known[start : start + 256], old.read(sources[known[start : start + 256]]))
            write_json(folder / "done-copied.json", known.tolist(), indent=None)


def _load_batch(size: int, photos: Photos) -> torch.Tensor:
    contents = map(read_prepared, photos.paths, photos.hashes)
    return torch.from_numpy(np.stack([load_pixels(content, size) for content in contents]))


def encode_batches(folder: Path, batches: Sequence[Photos], machine: Machine, int8: bool) -> Iterator[np.ndarray]:
    """float16 (images, regions, channels) for each batch of photos."""
    if not batches:
        return
    encoder = Encoder.load(folder).to(machine.device).for_inference(machine.dtype, int8)
    waiting = None
    for pixels in prefetch(partial(_load_batch, encoder.spec.size), batches, machine):
        # The last batch is fetched first and handed on after, so that a GPU works while its results are written.
        ready = None if waiting is None else _fetched(waiting)
        with torch.inference_mode(), machine.autocast():
            waiting = encoder(pixels.to(machine.device, non_blocking=True)).half()
        if ready is not None:
            yield ready
    assert waiting is not None
    yield _fetched(waiting)


def _fetched(features: torch.Tensor) -> np.ndarray:
    if not features.sum(dtype=torch.float32).isfinite():
        raise CutlineError("the encoder gave features that float16 cannot hold. Try runtime.precision=float32.")
    return torch.empty(features.shape, dtype=features.dtype, pin_memory=features.is_cuda).copy_(features).numpy()
