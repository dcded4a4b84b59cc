"""How a model was trained, and on which photos: training.json."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cutline.errors import CutlineError, some
from cutline.files import read_json, write_json
from cutline.photos.copies import decode_signatures
from cutline.photos.perceptual_hash import HASH_WORDS, find_matches, has_texture, hash_thumbnails
from cutline.photos.table import Photos

RECORD_FILE = "training.json"


class StoredEpoch(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)

    phase: str
    epoch: int


class StoredRecord(BaseModel):
    """The schema of training.json in every model format."""

    model_config = ConfigDict(extra="forbid", strict=True)

    epochs: list[StoredEpoch]
    settings: dict[str, Any]
    kept: dict[str, int] = {}
    photos: list[str]
    perceptual_hashes: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = []
    signatures: list[Annotated[str, Field(pattern="^([A-Za-z0-9+/]{256})*$")]] = []  # Thumbnails, in format 2.


@dataclass
class Record:
    epochs: list[dict[str, Any]] = field(default_factory=list)  # Losses and scores, across all phases.
    settings: dict[str, Any] = field(default_factory=dict)  # Of each phase.
    kept: dict[str, int] = field(default_factory=dict)  # The epoch that each phase handed on; 0 is what it was given.
    photos: list[str] = field(default_factory=list)  # Content hashes of all that it has learnt from.
    perceptual_hashes: list[str] = field(default_factory=list)  # Of the same images, in hexadecimal.

    @classmethod
    def read(cls, folder: Path) -> "Record":
        """Format 2's thumbnails are replaced by their hashes, so no `Record` holds or writes a thumbnail."""
        if not (path := folder / RECORD_FILE).is_file():
            raise CutlineError(f"{path} is missing. Copy the model again.")
        stored = read_json(path)
        try:
            StoredRecord.model_validate(stored)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = f"{'.'.join(map(str, error['loc']))}: {error['msg']}" if error["loc"] else "not a JSON object"
            raise CutlineError(f"{path} is damaged ({reason}). Copy the model again.") from None
        signatures = stored.pop("signatures", [])
        record = cls(**stored)
        record._add_signatures(signatures)
        return record

    @classmethod
    def merge_images(cls, records: Sequence["Record"]) -> "Record":
        """A record of the training images of all `records`, without their epochs and settings."""
        return cls(
            photos=sorted({value for record in records for value in record.photos}),
            perceptual_hashes=sorted({value for record in records for value in record.perceptual_hashes}),
        )

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD_FILE, vars(self), indent=1)

    def add_photos(self, photos: Photos) -> None:
        self.photos = sorted({*self.photos, *photos.hashes})
        self._add_signatures(photos.signatures)

    def _add_signatures(self, signatures: Sequence[str]) -> None:
        thumbnails, _ = decode_signatures(signatures)
        hashes = hash_thumbnails(thumbnails[has_texture(thumbnails)])
        self.perceptual_hashes = sorted({*self.perceptual_hashes, *(row.tobytes().hex() for row in hashes)})

    def require_unseen(
        self, photos: Photos, way_out: str = "Take them out of the evaluation splits, or start from another model."
    ) -> None:
        known = set(self.photos)
        rows = {row for row, content in enumerate(photos.hashes) if content in known}
        thumbnails, thumbnail_rows = decode_signatures(photos.signatures)
        references = np.frombuffer(bytes.fromhex("".join(self.perceptual_hashes)), "<u8").reshape(-1, HASH_WORDS)
        matches = find_matches(hash_thumbnails(thumbnails), references)
        rows.update(row for row, is_match in zip(thumbnail_rows, matches, strict=True) if is_match)
        if seen := [id for row, id in enumerate(photos.ids) if row in rows]:
            raise CutlineError(
                f"the model was trained on {len(seen):,} of the photos that it would be scored on, or on copies "
                f"of them: {some(seen)}. {way_out}"
            )
