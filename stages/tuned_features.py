"""Encode the photos that later stages read again, if fine-tuning changed the encoder."""

from pathlib import Path

from cutline.features.extraction import FeatureSettings, extract, fingerprint
from cutline.features.store import FeatureStore
from cutline.files import link
from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.photos.table import SCORED_SPLITS
from cutline.project.dvc import last_output
from cutline.project.paths import read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    keep_freed_memory()
    machine = Machine(runtime, join=True)
    encoder, frozen, output = Path("data/tuned"), Path("data/features.h5"), Path("data/tuned_features.h5")
    int8 = params.get("features", FeatureSettings).int8
    # The frozen features may come from another device, which had or lacked int8 kernels.
    if FeatureStore(frozen).fingerprint in (fingerprint(encoder), fingerprint(encoder, int8)):
        if machine.main:
            link(frozen, output)
        return
    photos = read_photos(params)
    if not params.get("reinforce.epochs", int):
        photos = photos.split(*SCORED_SPLITS)
    extract(encoder, photos, output, Path("checkpoints/tuned_features"), machine, last_output(output), int8)


if __name__ == "__main__":
    run(main, spread=True)
