"""Decoding a whole split from its stored features."""

from typing import Any

import torch

from cutline.features.prepared import read_prepared
from cutline.features.store import FeatureStore
from cutline.photos.table import Photos, coco_id
from cutline.progress import progress_bar
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding


def decode_split(
    searcher: Searcher, store: FeatureStore, photos: Photos, decoding: Decoding, label: str = ""
) -> list[dict[str, Any]]:
    """Predictions in COCO's results format, in the order of `photos`."""
    machine = searcher.machine
    rows, size, mine = store.rows_of(photos.hashes), machine.search_batch, {}
    starts = range(0, len(photos), size)[machine.rank :: machine.size]
    for start in progress_bar(starts, desc=label, unit="batch", disable=not (label and machine.main)):
        batch = photos.take(range(start, min(start + size, len(photos))))
        features = torch.from_numpy(store.read(rows[start : start + size])).to(machine.device)
        contents = [*map(read_prepared, batch.paths, batch.hashes)] if decoding.rerank else []
        for id, caption in zip(batch.ids, searcher(features, decoding, batch.hashes, contents), strict=True):
            prediction: dict[str, Any] = {"image_id": coco_id(id), "caption": caption.text}
            if decoding.candidates > 1:
                prediction["candidates"] = [
                    {"caption": c.text, "log_probability": round(c.log_probability, 4)} for c in caption.candidates
                ]
            mine[id] = prediction
    predictions = {id: prediction for share in machine.gather(mine) for id, prediction in share.items()}
    return [predictions[id] for id in photos.ids]
