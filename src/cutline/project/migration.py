"""Moving what Cutline 0.1 kept elsewhere. `check` does it too, for a clone that has only been pulled."""

import os

from cutline.errors import say
from cutline.files import read_json, replacing
from cutline.project.data_dir import DEFAULT_DATA_DIR, SOURCE
from cutline.project.dvc import LOCK
from cutline.settings import dump_yaml, load_yaml


def migrate() -> None:
    _move_downloads()
    _move_locked_outputs()


def _move_downloads() -> None:
    """Its receipt and its scenes lay in the default `data_dir`. Nothing else there is Cutline's."""
    receipt, scenes = DEFAULT_DATA_DIR / "receipt.json", DEFAULT_DATA_DIR / "scenes.json"
    if not receipt.is_file() or set(read_json(receipt)) not in (set(), {"folder", "verified"}):
        return
    drawn = [scene["filename"] for scene in read_json(scenes)["images"]] if scenes.is_file() else []
    for name in (*drawn, scenes.name, receipt.name):
        if (DEFAULT_DATA_DIR / name).is_file():
            (SOURCE / name).unlink(missing_ok=True)
            os.renames(DEFAULT_DATA_DIR / name, SOURCE / name)
    say(f"Moved what Cutline wrote in {DEFAULT_DATA_DIR} to {SOURCE}. {DEFAULT_DATA_DIR} is now for your own files.")


def _move_locked_outputs() -> None:
    """`dvc checkout` deletes an output that dvc.lock does not record under the stage that now writes it."""
    lock = (LOCK.exists() and load_yaml(LOCK.read_bytes(), LOCK)) or {}
    stages, before = lock.get("stages", {}), repr(lock)
    for output in stages.get("download", {}).get("outs", ()):
        output["path"] = output["path"].replace(DEFAULT_DATA_DIR.as_posix(), SOURCE.as_posix())
    if "reinforce" in stages and (model := stages["reinforce"]["outs"][0])["path"] == "data/model":
        stages["reinforce"]["outs"] = [model | {"path": "data/reinforced"}]
        stages["package"] = {"cmd": "cutline update", "deps": [model | {"path": "data/reinforced"}], "outs": [model]}
    if repr(lock) != before:
        with replacing(LOCK) as scratch:
            scratch.write_text(dump_yaml(lock), "utf-8")
