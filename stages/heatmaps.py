"""Draw where the model looked for each word, on some validation photos."""

from pathlib import Path

import torch

from cutline.features.prepared import read_prepared
from cutline.features.store import FeatureStore
from cutline.files import write_json
from cutline.kernels.machine import Machine
from cutline.models.encoders.encoder import EncoderSpec
from cutline.models.folder import Model
from cutline.project.paths import read_photos
from cutline.project.stage import run
from cutline.report.heatmaps import file_name, save_heatmaps
from cutline.report.settings import HeatmapSettings
from cutline.runtime import Runtime
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding
from cutline.search.fastest import fastest
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    settings, folder, output = params.get("heatmaps", HeatmapSettings), Path("data/model"), Path("data/heatmaps")
    model, grid, machine = Model.load(folder), EncoderSpec.read(folder).grid, Machine(runtime)
    decoding = Decoding.model_validate(model.decoding | settings.model_dump(include={"beam_size"}, exclude_none=True))
    searcher = Searcher(fastest(model.decoder, machine), model.tokenizer, machine)
    store = FeatureStore(Path("data/tuned_features.h5"))
    photos = read_photos(params).split("val")
    photos = photos.take(sorted(range(len(photos)), key=photos.hashes.__getitem__)[: settings.photos])
    photos.require_files()

    output.mkdir(exist_ok=True)
    taken: set[str] = set()
    drawn = []
    contents = map(read_prepared, photos.paths, photos.hashes)
    for id, photo, row in zip(photos.ids, contents, store.rows_of(photos.hashes), strict=True):
        (caption,) = searcher(torch.from_numpy(store.read([row])).to(machine.device), decoding, grid=grid)
        save_heatmaps(output / (file := file_name(id, taken)), photo, caption, not model.decoder.attends)
        drawn.append({"id": id, "file": file, "caption": caption.text, "decoding": decoding.name})
    write_json(Path("data/heatmaps.json"), drawn)


if __name__ == "__main__":
    run(main)
