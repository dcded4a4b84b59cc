"""Where a project's data lies: in `data_dir`, which is the user's, or where `download` has put it."""

from dataclasses import asdict
from pathlib import Path

from cutline.errors import CutlineError, say
from cutline.files import write_json
from cutline.photos.folders import list_files
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.sources.datasets import Custom, Dataset, Shapes, choose_dataset
from cutline.sources.download import provide
from cutline.sources.shapes import write_scenes

DEFAULT_DATA_DIR, SOURCE = Path("data/download"), Path("data/source")


def is_given(dataset: Dataset, data_dir: str) -> bool:
    """Whether the user has the data already. Refuses a `data_dir` that cannot work."""
    if Path(data_dir) == DEFAULT_DATA_DIR:
        files = list_files(DEFAULT_DATA_DIR)
        if isinstance(dataset, Custom) and not files:
            raise CutlineError(f"dataset is custom, so set data_dir to your photos, or put them in {data_dir}.")
        return "scenes.json" in files if isinstance(dataset, Shapes) else bool(files)
    if data_dir.startswith("~"):
        raise CutlineError(f"DVC does not expand the ~ in data_dir. Write it as {Path(data_dir).expanduser()}.")
    if not Path(data_dir).is_dir():
        raise CutlineError(f"data_dir is {data_dir}, which is not a folder.")
    if Path(data_dir).resolve().is_relative_to(SOURCE.resolve()):
        raise CutlineError(f"data_dir lies in {SOURCE}, which DVC empties. Copy it elsewhere.")
    return True


def _locate(params: Params) -> tuple[Dataset, Path, bool]:
    dataset, data_dir = choose_dataset(*params.choice("dataset")), params.get("data_dir", str)
    if is_given(dataset, data_dir):
        return dataset, Path(data_dir), True
    cache = params.get("runtime", Runtime).cache
    return dataset, SOURCE if isinstance(dataset, Shapes) else cache / dataset.folder, False


def obtain(params: Params) -> None:
    """Download or draw the data unless it is given, and leave a receipt."""
    dataset, folder, given = _locate(params)
    if given:
        say(f"Reading the data in {folder}. Nothing is downloaded.")
    elif isinstance(dataset, Shapes):
        write_scenes(folder, dataset.model_dump())
    else:
        provide(dataset.archives, folder)
    write_json(SOURCE / "receipt.json", {"verified": [] if given else [*map(asdict, dataset.archives)]})


def data_folder(params: Params) -> Path:
    """The folder that the photos' paths start from. No output names it, so a project and its data can move."""
    _, folder, _ = _locate(params)
    if not folder.is_dir():
        raise CutlineError(f"{folder} has gone. `dvc repro --force --single-item download` brings it back.")
    return folder
