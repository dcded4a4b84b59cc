"""Train the encoder and the decoder together, on augmented photos."""

from pathlib import Path

from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.models.folder import Model
from cutline.models.manifest import pass_on
from cutline.models.record import Record
from cutline.project.paths import CAPTIONS, read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.training.phase import Phase
from cutline.training.settings import FinetuneSettings


def main(params: Params, runtime: Runtime) -> None:
    keep_freed_memory()
    settings, machine = params.get("finetune", FinetuneSettings), Machine(runtime, join=True)
    given, output = Path("data/trained"), Path("data/tuned")
    if settings.epochs:
        phase = Phase(settings, params.get("seed", int), machine, Model.load(given), Record.read(given))
        phase.run(read_photos(params), CAPTIONS, None, output, Path("checkpoints/finetune"), Path("logs"))
    elif machine.main:
        pass_on(given, output)


if __name__ == "__main__":
    run(main, spread=True)
