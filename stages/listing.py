"""Hash the listing of `data_dir`, on which `prepare` depends, so that DVC never reads the images."""

from pathlib import Path

from cutline.errors import as_command
from cutline.files import write_json
from cutline.photos.folders import hash_listing
from cutline.project.dvc import PARAMS
from cutline.settings import Params

# Not through `stage.run`, whose library check would fail a `dvc repro` that has nothing else to do after an upgrade.
if __name__ == "__main__":
    with as_command():
        data_directory = Path(Params.read(PARAMS).get("data_dir", str))
        write_json(Path("data/listing.json"), {"hash": hash_listing(data_directory)})
