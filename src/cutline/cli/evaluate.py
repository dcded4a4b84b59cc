"""`cutline evaluate`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cutline.cli.options import AsJson, ChairWords, Device, Fast, Meteor, ModelFolder, Precision, Spice
from cutline.cli.score import print_scores
from cutline.errors import CutlineError, say, some

if TYPE_CHECKING:
    from cutline.sources.datasets import Dataset


def evaluate(
    data_dir: Annotated[Path, Argument(help="Photos, with captions in any format that Cutline reads or with none.")],
    model: ModelFolder = Path("data/model"),
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Such as coco2017 or custom. By default, guessed.")
    ] = None,
    split: Annotated[str | None, Option(metavar="NAME", help="By default test, or else val, or else all.")] = None,
    as_json: AsJson = False,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write the captions, as COCO's results.")] = None,
    assignments: Annotated[
        list[str] | None, Option("-S", "--set", metavar="KEY=VALUE", help="A setting of the data set, or limit.")
    ] = None,
    meteor: Meteor = True,
    spice: Spice = False,
    clipscore: Annotated[bool, Option("--clipscore", help="Include CLIPScore and RefCLIPScore.")] = False,
    chair_words: ChairWords = None,
    device: Device = "auto",
    precision: Precision = "auto",
    fast: Fast = False,
) -> None:
    """Caption a data set with any model, and score the captions."""
    if not (root := data_dir.expanduser()).is_dir():
        raise CutlineError(f"{root} is not a folder.")
    from cutline.inference import evaluation
    from cutline.inference.captioner import Captioner
    from cutline.inference.ready import model_folder
    from cutline.kernels.machine import keep_freed_memory
    from cutline.photos.table import Photos
    from cutline.project.runtime import current_runtime
    from cutline.scoring import metrics
    from cutline.sources.evaluation_set import read_evaluation_set

    words = str(chair_words) if chair_words else None
    settings = metrics.ScoreSettings(meteor=meteor, spice=spice, clipscore=clipscore, chair_words=words)
    settings.check()
    if predictions:
        evaluation.require_replaceable(predictions)
    keep_freed_memory()
    folder = model_folder(model)
    captioner = Captioner.load(folder, device, precision, fast)
    source, limit = _source(root, dataset, assignments or [])
    with tempfile.TemporaryDirectory() as scratch:
        data = read_evaluation_set(source, root, split, limit, Path(scratch))
        if left_out := data.photos_left_out + data.notes:
            say(f"Left out: {some(left_out, 3)}")
        photos, references = Photos.of(data.images(), str(root)), [entry.captions for entry in data.entries]
        if scored := all(references):
            evaluation.require_unseen(folder, photos, "Choose photos that it has not seen, as with --split test.")
        elif not predictions:
            raise CutlineError(f"{root} has no captions to score against. --predictions FILE writes the model's.")
        captions = evaluation.caption_all(captioner, photos)
        if predictions:
            evaluation.write_predictions(predictions, photos, captions)
        if scored:
            system = metrics.System(photos.ids, captions, references, photos.paths, source.objects(root, photos.ids))
            runtime = current_runtime().model_copy(update={"device": device, "precision": precision})
            print_scores(metrics.evaluate([system], settings, runtime)[0], as_json)
        elif as_json:
            print("{}")
    if not all(captions):
        raise Exit(1)


def _source(root: Path, name: str | None, assignments: list[str]) -> tuple["Dataset", int | None]:
    """The data set and the limit on its photos. A project's own data is read with the project's settings."""
    from cutline.project.recipes import assign, compose
    from cutline.project.runtime import params_for
    from cutline.settings import Params, Size
    from cutline.sources.datasets import choose_dataset
    from cutline.sources.evaluation_set import guess_dataset

    params = params_for(root)
    if params and name in (None, params.values["dataset"]):
        say(f"Reading {root} as {params.values['dataset']}, with the settings of this project.")
    else:
        params = Params(compose() | {"dataset": name or guess_dataset(root)})
        if not name:
            say(f"Reading {root} as {params.values['dataset']}. --dataset names another layout.")
    name, _ = params.choice("dataset")
    whole = ("limit=", "datasets.")
    assign(params.values, [item if item.startswith(whole) else f"datasets.{name}.{item}" for item in assignments])
    return choose_dataset(*params.choice("dataset")), params.get("limit", Size | None)  # type: ignore[arg-type]
