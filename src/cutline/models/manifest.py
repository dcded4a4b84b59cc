"""A model folder's model.json: what the model is, how it decodes, and checksums of itself and every other file."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError
from cutline.files import link, read_json, write_json
from cutline.models.record import RECORD_FILE, Record
from cutline.settings import Settings, parse

FORMAT = 3
MODEL_FILES = ("encoder.json", "encoder.safetensors", "decoder.safetensors", "vocab.json", RECORD_FILE)


class Manifest(Settings):
    format: int = FORMAT
    decoder: str
    settings: dict[str, Any]
    decoding: dict[str, Any] = {}  # Where it differs from the defaults of `Decoding`.
    export: dict[str, Any] | None = None
    sha256: dict[str, str] = {}

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The manifest of a folder whose files are all as they were saved."""
        if not (path := folder / "model.json").is_file():
            raise CutlineError(f"there is no model in {folder}. Train one with `dvc repro`, or name another folder.")
        stored = read_json(path)
        if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
            raise CutlineError(f"{folder} is not a Cutline model: its model.json has no format version.")
        if stored["format"] > FORMAT:
            raise CutlineError(f"{folder} is in model format {stored['format']}. Upgrade Cutline to open it.")
        # Format 2 has no checksum of model.json. Format 1 has no checksums at all, and the default decoding.
        own_checksum = stored.pop("checksum", None)
        if (own_checksum or stored["format"] >= 3) and own_checksum != _hash_fields(stored):
            raise CutlineError(f"{path} is damaged or was edited: its checksum does not match. Copy the model again.")
        manifest = parse(cls, stored | {"format": FORMAT}, str(path))
        for name, checksum in _checksums(folder, manifest.sha256).items():
            if checksum != manifest.sha256[name]:
                raise CutlineError(f"{folder / name} is damaged, missing or another model's. Copy the model again.")
        return manifest

    def write(self, folder: Path, files: Iterable[str]) -> None:
        """The last file of a model to be written, so that a folder which has it is whole."""
        fields = self.model_dump() | {"sha256": _checksums(folder, files)}
        write_json(folder / "model.json", fields | {"checksum": _hash_fields(fields)})


def pass_on(source: Path, target: Path, **changes: Any) -> None:
    """Give a model a second folder, which links to its files, with these changes to its manifest."""
    manifest = Manifest.read(source)
    for name in MODEL_FILES:
        if name != RECORD_FILE:
            link(source / name, target / name)
    Record.read(source).save(target)  # A link would pass on format 2's thumbnails.
    manifest.model_copy(update=changes).write(target, MODEL_FILES)


def _hash_fields(fields: dict[str, Any]) -> str:
    """A SHA-256 that does not depend on whitespace or the order of keys."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _checksums(folder: Path, names: Iterable[str]) -> dict[str, str | None]:
    def checksum(name: str) -> tuple[str, str | None]:
        if Path(name).name != name or not (folder / name).is_file():
            return name, None
        with (folder / name).open("rb") as file:
            return name, hashlib.file_digest(file, "sha256").hexdigest()

    with ThreadPoolExecutor() as pool:
        return dict(pool.map(checksum, sorted(names)))
