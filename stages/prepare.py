"""Check every photo, and write the tables of photos and captions."""

from collections import Counter
from pathlib import Path

from cutline.errors import say, some
from cutline.files import write_json
from cutline.photos.table import SCORED_SPLITS
from cutline.project.data_dir import data_folder
from cutline.project.paths import OBJECTS
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.sources.datasets import choose_dataset
from cutline.sources.prepare import prepare
from cutline.tables import printable


def main(params: Params, runtime: Runtime) -> None:
    root = data_folder(params)
    limit: int | None = params.get("limit", int | None)  # type: ignore[arg-type]
    train_limit: int | None = params.get("train_limit", int | None)  # type: ignore[arg-type]
    (embedded := Path("data/embedded")).mkdir(parents=True, exist_ok=True)
    (embedded / ".cutline").touch()  # DVC warns of an empty output.
    dataset = choose_dataset(*params.choice("dataset"))
    data = prepare(dataset, root, limit, embedded, train_limit)

    images = data.images()
    images.to_parquet("data/images.parquet", index=False)
    data.captions().to_parquet("data/captions.parquet", index=False)
    for split in set(SCORED_SPLITS) & set(images.split):
        write_json(Path(f"data/references/{split}.json"), data.references(split), indent=None)
    ids = [entry.id for entry in data.entries if entry.split in SCORED_SPLITS]
    if objects := dataset.objects(root, ids):
        write_json(OBJECTS, dict(zip(ids, objects, strict=True)), indent=None)
    write_json(Path("data/statistics.json"), data.statistics())

    say("Photos: " + ", ".join(f"{count:,} {split}" for split, count in images.split.value_counts().items()))
    if data.left_out:
        counts = Counter(omission.kind for omission in data.left_out)
        summary = " and ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items())
        say(printable(f"Left out {summary}, as data/statistics.json lists: {some(data.left_out, 3)}"))
    if data.beyond_limit:
        say(f"Images not used, as {data.limit_reason}: {data.beyond_limit:,}")


if __name__ == "__main__":
    run(main)
