"""All that can be found wrong before a run starts."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field

from cutline.errors import CutlineError, require_extra, say, some
from cutline.features.extraction import FeatureSettings
from cutline.files import existing_parent, require_space
from cutline.kernels.machine import Machine
from cutline.models.clip import WEIGHTS
from cutline.models.decoders.base import decoder_settings, decoder_type, require_pair
from cutline.models.encoders.encoder import EncoderSpec
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model, own_tokenizer
from cutline.models.record import Record
from cutline.models.siglip import fetch_text_tower
from cutline.photos.folders import is_photo, list_files
from cutline.project.data_dir import is_given
from cutline.project.paths import NO_MODEL
from cutline.report.settings import HeatmapSettings, ReportSettings
from cutline.runtime import Runtime
from cutline.scoring.java import java_version
from cutline.scoring.metrics import NO_JAVA, ScoreSettings
from cutline.search.captions import Searcher
from cutline.search.decoding import DecodeSettings, Decoding
from cutline.search.fastest import fastest
from cutline.settings import Count, Params, Settings, Size, parse
from cutline.sources.datasets import Dataset, Shapes, choose_dataset
from cutline.sources.download import space_needed
from cutline.text.vocabulary import VocabSettings, build_tokenizer
from cutline.training.phase import Phase
from cutline.training.settings import FinetuneSettings, ReinforceSettings, TrainSettings

CAPTION = "a dog runs on the grass"


class ProjectSettings(Settings):
    dataset: str
    encoder: str
    decoder: str
    data_dir: Annotated[str, Field(min_length=1)]
    limit: Annotated[Size, Field(ge=2)] | None
    train_limit: Size | None = None
    seed: Annotated[Count, Field(lt=2**63)]
    vocab: VocabSettings
    features: FeatureSettings = FeatureSettings()
    train: TrainSettings
    finetune: FinetuneSettings
    reinforce: ReinforceSettings
    decode: DecodeSettings
    score: ScoreSettings
    heatmaps: HeatmapSettings
    report: ReportSettings
    runtime: Runtime
    datasets: dict[str, object]
    encoders: dict[str, object]
    decoders: dict[str, object]


@dataclass(frozen=True)
class Plan:
    settings: ProjectSettings
    dataset: Dataset
    encoder: EncoderSettings


def check_settings(params: Params) -> Plan:
    """Refuse any bad name or value. Top-level keys that Cutline does not define belong to the user's own stages."""
    for section, field in ProjectSettings.model_fields.items():
        if section in params.values and isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            params.get(section, field.annotation)  # One by one, so that a mistyped key is shown its own section's.
    known = {key: value for key, value in params.values.items() if key in ProjectSettings.model_fields}
    if user_keys := [key for key in params.values if key not in known]:
        say(f"Cutline's stages ignore these keys of params.yaml: {some(user_keys)}.")
    settings = parse(ProjectSettings, known)
    hints = getattr(decoder_settings(*params.choice("decoder")), "hints", 0)
    encoder = EncoderSettings.of(*params.choice("encoder"))
    if hints and not (encoder.pretrained and encoder.pooled and "siglip" in encoder.backbone):
        raise CutlineError(
            f"hints need the pooled vector of a pretrained SigLIP 2, which {settings.encoder} lacks. "
            f"Set encoder to siglip2, or decoders.{settings.decoder}.hints to 0."
        )
    require_pair(settings.decoder, encoder.backbone)
    if settings.train.word_vectors and decoder_type(settings.decoder).backbone:
        raise CutlineError(f"the {settings.decoder} decoder has its own word embeddings. Unset train.word_vectors.")
    return Plan(settings, choose_dataset(*params.choice("dataset")), encoder)


def check_machine(plan: Plan) -> None:
    """Refuse a run that lacks its data, its device, a program, its encoder or the disk, or that cannot take a step."""
    settings, machine = plan.settings, Machine(plan.settings.runtime)
    given = is_given(plan.dataset, settings.data_dir)
    _check_devices(machine)
    _check_programs(settings)
    start = Path(settings.train.init_from)
    with tempfile.TemporaryDirectory() as scratch:
        model = _random_model(plan, Path(scratch)) if start == NO_MODEL else _given_model(start)
        weights = (model.encoder_folder / "encoder.safetensors").stat().st_size
        _check_disk(plan, given, EncoderSpec.read(model.encoder_folder), weights)
        _try_phases(settings, machine, model)
        _try_generation(machine, model)
    if start == NO_MODEL:
        create_encoder(plan.encoder)  # The published weights can be fetched, and fit.
        if model.decoder.hints:
            fetch_text_tower(plan.encoder.source())


def _random_model(plan: Plan, folder: Path) -> Model:
    """The chosen encoder and decoder with random weights, which learn as the published ones will."""
    settings = plan.settings
    if not (settings.train.epochs or settings.finetune.epochs):
        raise CutlineError("train.epochs and finetune.epochs are both 0, so the decoder would learn nothing.")
    encoder = create_encoder(plan.encoder.model_copy(update={"pretrained": False}))
    pretrained = plan.encoder.pretrained and plan.encoder.backbone != "scratch"
    encoder.spec = encoder.spec.model_copy(update={"pretrained": pretrained})
    encoder.save(folder)
    decoder = settings.decoder, settings.decoders[settings.decoder]
    tokenizer, _ = build_tokenizer([CAPTION], settings.vocab, own_tokenizer(*decoder, plan.encoder))
    return Model.create(*decoder, tokenizer, folder)


def _given_model(start: Path) -> Model:
    if start.resolve() in [Path("data", name).resolve() for name in ("trained", "tuned", "reinforced", "model")]:
        raise CutlineError(f"train.init_from is {start}, which this run overwrites. Copy it elsewhere first.")
    return Model.load(start)


def _try_phases(settings: ProjectSettings, machine: Machine, model: Model) -> None:
    for phase in (settings.train, settings.finetune, settings.reinforce):
        if phase.epochs:
            failure = f"{phase.phase} cannot take a step with this encoder and decoder"
            with _explain_errors(failure, f"Choose others, or set {phase.phase}.epochs to 0."):
                Phase(phase, settings.seed, machine, model, Record()).try_step(CAPTION)


def _try_generation(machine: Machine, model: Model) -> None:
    """Generate one caption with its attention maps, as validation, `decode` and `heatmaps` will."""
    spec = EncoderSpec.read(model.encoder_folder)
    features = torch.zeros(1, *spec.shape, dtype=torch.float16, device=machine.device)
    failure = f"the {model.decoder.name} decoder cannot generate a caption"
    with _explain_errors(failure, 'See "Adding a decoder" in docs/models.md.'):
        searcher = Searcher(fastest(model.decoder, machine), model.tokenizer, machine)
        searcher(features, Decoding(beam_size=2), grid=spec.grid)


@contextmanager
def _explain_errors(failure: str, remedy: str) -> Iterator[None]:
    """A backbone or a user's decoder can raise any exception. Report it as a `CutlineError`."""
    try:
        yield
    except (CutlineError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise CutlineError(f"{failure} ({reason}). {remedy}") from None


def _check_devices(machine: Machine) -> None:
    runtime, gpus = machine.runtime, torch.cuda.device_count()
    if machine.gpu and not runtime.launcher:
        if runtime.processes > gpus:
            raise CutlineError(f"runtime.processes is {runtime.processes}, and this machine has {gpus} GPUs.")
        if runtime.processes < gpus:
            say(f"This machine has {gpus} GPUs. Set runtime.processes to {gpus} to use them all.")


def _check_programs(settings: ProjectSettings) -> None:
    settings.score.check()
    if settings.score.meteor and not java_version():
        say(NO_JAVA)
    if settings.score.clipscore or settings.decode.rerank or settings.train.word_vectors:
        require_extra("clip", "open_clip")
        WEIGHTS.fetch()
    if settings.runtime.tensorboard:
        require_extra("tensorboard", "tensorboard")


def _check_disk(plan: Plan, given: bool, spec: EncoderSpec, weights: int) -> None:
    settings, dataset = plan.settings, plan.dataset
    if given:
        photos = sum(map(is_photo, list_files(Path(settings.data_dir))))
    else:
        photos = dataset.train + dataset.val + dataset.test if isinstance(dataset, Shapes) else dataset.photos
    photos = min(photos, 3 * (settings.limit or photos))
    if settings.train_limit:  # The evaluation splits are usually at most a fifth of a data set.
        photos = min(photos, settings.train_limit + photos // 5)
    store = 2 * photos * spec.shape[0] * spec.shape[1]
    # Without self-critical training, only the evaluation splits are encoded a second time.
    stores = 1 + bool(settings.finetune.epochs) * (1 if settings.reinforce.epochs else 0.25)
    # A fine-tuning checkpoint holds the weights, their best copy and two moments, and is written beside the last.
    needed = int(stores * store) + weights * (10 if settings.finetune.epochs else 1) - _already_stored(spec)
    if not given and dataset.archives:
        cache = settings.runtime.cache / dataset.folder
        download = space_needed(dataset.archives, cache)
        require_space(cache, download, "the download (runtime.downloads moves it)")
        needed += download * (existing_parent(cache).stat().st_dev == os.stat(".").st_dev)
    require_space(Path(), needed, "the whole run")


def _already_stored(spec: EncoderSpec) -> int:
    """Bytes of this encoder's features that the project holds, whole or in the making."""
    if not Path("data/encoder/encoder.json").exists() or EncoderSpec.read(Path("data/encoder")) != spec:
        return 0
    files = [path.stat() for path in (*Path("data").glob("*.h5"), *Path("checkpoints").glob("*/*/*.h5"))]
    return sum(
        {file.st_ino: min(file.st_size, 512 * getattr(file, "st_blocks", file.st_size)) for file in files}.values()
    )
