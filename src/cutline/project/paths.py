"""Where a project keeps what its stages exchange."""

from pathlib import Path

from cutline.photos.table import Photos
from cutline.project.data_dir import data_folder
from cutline.settings import Params

CHECKED, NO_MODEL = Path("data/checked"), Path("data/no_model")
IMAGES, CAPTIONS = Path("data/images.parquet"), Path("data/captions.parquet")
OBJECTS = Path("data/references/objects.json")  # Where the data set has them.


def read_photos(params: Params | None = None) -> Photos:
    """The project's photos. A stage that opens their files gives its settings, which say where they lie."""
    return Photos.read(IMAGES, str(data_folder(params)) if params else "")
