"""The table of a project's photos, data/images.parquet."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cutline.errors import CutlineError, some

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["id", "path", "split", "hash", "signature", "embedded"]
SCORED_SPLITS = ("val", "test")


def coco_id(id: str) -> int | str:
    """COCO's tools want its ids as numbers. `007` is not one."""
    return int(id) if id.isascii() and id.isdigit() and len(id) < 16 and str(int(id)) == id else id


@dataclass(frozen=True)
class Photos:
    ids: list[str]
    paths: list[str]
    splits: list[str]
    hashes: list[str]
    signatures: list[str] = field(default_factory=list)  # See `copies`.

    @classmethod
    def read(cls, path: Path, data_dir: str = "") -> "Photos":
        import pandas as pd  # Captioning a photo need not wait for it.

        return cls.of(pd.read_parquet(path), data_dir)

    @classmethod
    def of(cls, table: "pd.DataFrame", data_dir: str) -> "Photos":
        """Paths lead from `data_dir`, but for the photos that were taken out of a caption file."""
        ids, names, splits, hashes, signatures, embedded = (table[column].tolist() for column in COLUMNS)
        paths = [name if own else os.path.join(data_dir, name) for name, own in zip(names, embedded, strict=True)]
        return cls(ids, paths, splits, hashes, signatures)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Photos":
        return Photos(*(column and [column[row] for row in rows] for column in vars(self).values()))

    def split(self, *names: str) -> "Photos":
        return self.take([row for row, split in enumerate(self.splits) if split in names])

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in SCORED_SPLITS if split in self.splits]

    @property
    def choosing_split(self) -> str:
        """The split that picks checkpoints: held-out training photos where `val` stands in for a test set."""
        return "holdout" if "holdout" in self.splits else "val"

    def require_files(self) -> None:
        if missing := [path for path in self.paths if not os.path.isfile(path)]:
            raise CutlineError(
                f"{len(missing):,} photos have gone since `prepare` ran: {some(missing, 2)}. "
                "Put them back; for a downloaded set, `dvc repro --force --single-item download` does that."
            )
