"""Captions in JSON and JSON Lines: records, a mapping, and the layouts of COCO and Karpathy."""

from pathlib import Path
from typing import Any

from cutline.sources.annotations import Annotations
from cutline.sources.columns import FileSettings, Finds, caption_columns
from cutline.sources.nested import Record, expand_captions, flatten_record, make_layout_error
from cutline.sources.omissions import shorten_absolute_path
from cutline.sources.records import drop_flagged, read_records
from cutline.sources.text_files import json_values


def read_json_captions(path: Path, settings: FileSettings, finds: Finds) -> Annotations:
    file, records = str(path), list(json_values(path, settings.encoding))
    try:
        if len(records) == 1 and isinstance(whole := records[0][1], dict):
            lists = {key: items for key, items in whole.items() if isinstance(items, list) and _are_objects(items)}
            if "image_id" in lists.get("annotations", [()])[0] or _lists_photos_only(lists, settings, file):
                return _read_coco(whole, file)
            if "sentences" in lists.get("images", [()])[0]:
                return _read_karpathy(whole, file)
            if flatten_record(whole, file) is whole and not caption_columns(list(whole), settings, file):
                lists.pop("licenses", None)
                if len(lists) == 1:
                    (items,) = lists.values()
                    records = [(f"{file}, item {number}", item) for number, item in enumerate(items, 1)]
                elif all(isinstance(value, dict) for value in whole.values()):  # As in kohya's metadata.
                    records = [
                        (f"{file}, {shorten_absolute_path(key)}", value | {"key": key}) for key, value in whole.items()
                    ]
                else:
                    return _read_mapping(whole, file)
        records = [(where, flatten_record(record, where)) for where, record in records]
    except (KeyError, TypeError, AttributeError) as error:
        raise make_layout_error(file, error) from None
    return read_records(records, file, settings, finds)


def _are_objects(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict)


def _lists_photos_only(lists: dict[str, list[Any]], settings: FileSettings, file: str) -> bool:
    """As a test server's file does."""
    keys = list(lists.get("images", [()])[0])
    described = "annotations" in lists or "sentences" in keys
    return {"id", "file_name"} <= {*keys} and not described and not caption_columns(keys, settings, file)


def _read_coco(value: Record, file: str) -> Annotations:
    found = Annotations(decisions=[f"{file}: COCO's layout."])
    for number, image in enumerate(value.get("images", ()), 1):
        found.add(f"{file}, image {number}", str(image.get("file_name") or image["id"]), (), id=image["id"])
    for number, item in enumerate(value.get("annotations", ()), 1):
        id = str(item["image_id"])
        name = found.entries[id].name if id in found.entries else id
        where = f"{file}, annotation {number}"
        found.add(where, name, drop_flagged([item["caption"]], item, where, found), id=id)
    return found


def _read_karpathy(value: Record, file: str) -> Annotations:
    found = Annotations(decisions=[f"{file}: Karpathy's layout."])
    for number, image in enumerate(value["images"], 1):
        name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
        captions = [item["raw"] if "raw" in item else " ".join(item["tokens"]) for item in image["sentences"]]
        found.add(f"{file}, image {number}", name, captions, image.get("split"), image.get("cocoid"))
    return found


def _read_mapping(value: Record, file: str) -> Annotations:
    found = Annotations(decisions=[f"{file}: photos from the keys, captions from the values."])
    for name, captions in value.items():
        found.add(f"{file}, {shorten_absolute_path(name)}", name, expand_captions(captions))
    return found
