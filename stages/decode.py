"""Caption the evaluation splits, once for each decoding."""

import time
from pathlib import Path

from cutline.features.store import FeatureStore
from cutline.files import write_json
from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.models.folder import Model
from cutline.models.record import Record
from cutline.project.paths import read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.search.captions import Searcher
from cutline.search.decoding import DecodeSettings
from cutline.search.fastest import fastest
from cutline.search.splits import decode_split
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    keep_freed_memory()
    machine, folder = Machine(runtime, join=True), Path("data/model")
    model, store = Model.load(folder), FeatureStore(Path("data/tuned_features.h5"))
    photos = read_photos(params)
    decodings = params.get("decode", DecodeSettings).decodings(params.get("seed", int))
    searcher, speeds = Searcher(fastest(model.decoder, machine), model.tokenizer, machine), []
    for split in photos.scored_splits:
        chosen = photos.split(split)
        Record.read(folder).require_unseen(chosen)
        for decoding in decodings:
            name, start = f"{split}-{decoding.name}", time.perf_counter()
            predictions = decode_split(searcher, store, chosen, decoding, name)
            speeds.append({"run": name, "photos_per_second": round(len(chosen) / (time.perf_counter() - start), 1)})
            if machine.main:
                write_json(Path(f"data/predictions/{name}.json"), predictions, indent=1)
    if machine.main:
        write_json(Path("metrics/speed.json"), speeds)


if __name__ == "__main__":
    run(main, spread=True)
