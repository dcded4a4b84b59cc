"""The table of a project's captions, data/captions.parquet."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd


def captions_of(path: Path, ids: Sequence[str]) -> list[list[str]]:
    """The raw captions of each of these photos."""
    table = pd.read_parquet(path)
    table = table[table.image_id.isin(ids)]
    captions: dict[str, list[str]] = {id: [] for id in ids}
    for id, text in zip(table.image_id.tolist(), table.text.tolist(), strict=True):
        captions[id].append(text)
    return [captions[id] for id in ids]
