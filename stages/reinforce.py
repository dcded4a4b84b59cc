"""Train the decoder on the scores of its own samples."""

from pathlib import Path

from cutline.features.store import FeatureStore
from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.models.folder import Model
from cutline.models.manifest import pass_on
from cutline.models.record import Record
from cutline.project.paths import CAPTIONS, read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.training.phase import Phase
from cutline.training.settings import ReinforceSettings


def main(params: Params, runtime: Runtime) -> None:
    keep_freed_memory()
    settings, machine = params.get("reinforce", ReinforceSettings), Machine(runtime, join=True)
    given, output = Path("data/tuned"), Path("data/reinforced")
    if settings.epochs:
        store = FeatureStore(Path("data/tuned_features.h5"))
        phase = Phase(settings, params.get("seed", int), machine, Model.load(given), Record.read(given))
        phase.run(read_photos(), CAPTIONS, store, output, Path("checkpoints/reinforce"), Path("logs"))
    elif machine.main:
        pass_on(given, output)


if __name__ == "__main__":
    run(main, spread=True)
