"""The feature store: one contiguous float16 array (images, regions, channels) in an HDF5 file.

HDF5 only lays the file out. Rows are read and written at their byte offsets, which needs neither its locks nor
memory beyond the batch, and works from any number of processes.
"""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from cutline.errors import CutlineError


class FeatureStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        with h5py.File(path, "r", locking=False) as file:
            self.fingerprint: str = file.attrs["fingerprint"].decode()
            self.ids: list[str] = file["ids"].asstr()[:].tolist()
            self.hashes: list[str] = file["hashes"].asstr()[:].tolist()
            self.shape: tuple[int, int] = file["features"].shape[1:]
            self._start: int = file["features"].id.get_offset()
        self.row_bytes = 2 * math.prod(self.shape)

    @classmethod
    def create(
        cls, path: Path, ids: Sequence[str], hashes: Sequence[str], shape: tuple[int, int], fingerprint: str
    ) -> "FeatureStore":
        """Lay out a store whose rows are yet to be written."""
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        with h5py.File(path, "w", locking=False) as file:
            file.attrs["fingerprint"] = np.bytes_(fingerprint)
            file.create_dataset("ids", data=list(ids), dtype=h5py.string_dtype(), track_times=False)
            file.create_dataset("hashes", data=np.array(hashes, dtype="S"), track_times=False)
            file.create_dataset(
                "features", (len(ids), *shape), "<f2", dcpl=layout, fill_time="never", track_times=False
            )
        return cls(path)

    def rows_of(self, hashes: Sequence[str]) -> np.ndarray:
        """Where the photos with these content hashes lie; -1 for one that is absent."""
        rows = {content: row for row, content in enumerate(self.hashes)}
        return np.array([rows.get(content, -1) for content in hashes], dtype=np.int64)

    def read(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), *self.shape), dtype=np.float16)
        with self.path.open("rb", buffering=0) as file:
            for row, target in zip(rows, features, strict=True):
                file.seek(self._start + int(row) * self.row_bytes)
                if row < 0 or file.readinto(target.data) != self.row_bytes:
                    raise CutlineError(f"{self.path} lacks features that this stage needs. Run `dvc repro`.")
        return features

    def write(self, rows: Sequence[int] | np.ndarray, features: np.ndarray) -> None:
        with self.path.open("rb+") as file:
            for row, values in zip(rows, np.ascontiguousarray(features, dtype=np.float16), strict=True):
                file.seek(self._start + int(row) * self.row_bytes)
                file.write(values)

    def sync(self) -> None:
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())
