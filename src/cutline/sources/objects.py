"""COCO's object annotations, which say what is in a photo."""

from collections.abc import Sequence
from pathlib import Path

from cutline.errors import CutlineError, some
from cutline.files import read_json


def read_objects(path: Path, ids: Sequence[str]) -> list[list[str]]:
    """The names of the objects in each of these photos, from a file such as instances_val2017.json."""
    content = read_json(path)
    try:
        names = {category["id"]: category["name"].lower() for category in content["categories"]}
        found: dict[str, set[str]] = {str(image["id"]): set() for image in content.get("images", ())}
        for item in content["annotations"]:
            found.setdefault(str(item["image_id"]), set()).add(names[item["category_id"]])
    except (KeyError, TypeError, AttributeError):
        raise CutlineError(f"{path} holds no objects in COCO's layout, as instances_val2017.json does.") from None
    if missing := [id for id in ids if id not in found]:
        raise CutlineError(f"{path} lacks the photos with the ids {some(missing)}.")
    return [sorted(found[id]) for id in ids]
