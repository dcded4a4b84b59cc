"""Score each file of predictions against all references."""

from dataclasses import asdict
from pathlib import Path

from cutline.errors import say
from cutline.features.prepared import read_prepared
from cutline.files import read_json, write_json
from cutline.project.paths import OBJECTS, read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.scoring.bootstrap import intervals
from cutline.scoring.diversity import Diversity, usage
from cutline.scoring.left_out import count_left_out, summarize_left_out
from cutline.scoring.metrics import ScoreSettings, System, evaluate, values
from cutline.scoring.predictions import read_predictions
from cutline.settings import Params
from cutline.sources.captions import captions_of


def main(params: Params, runtime: Runtime) -> None:
    settings, captions = params.get("score", ScoreSettings), Path("data/captions.parquet")
    photos = read_photos(params)
    if settings.clipscore:
        scored = photos.split(*photos.scored_splits)
        for file, content_hash in zip(scored.paths, scored.hashes, strict=True):
            read_prepared(file, content_hash)
    systems, objects = {}, read_json(OBJECTS) if OBJECTS.exists() else {}
    for path in sorted(Path("data/predictions").glob("*.json")):
        split, predictions = photos.split(path.stem.partition("-")[0]), read_predictions(path)
        texts, shown = [predictions[id] for id in split.ids], [objects[id] for id in split.ids if objects]
        systems[path.stem] = System(split.ids, texts, captions_of(captions, split.ids), split.paths, shown)
    results = evaluate(list(systems.values()), settings, runtime)

    diversity = Diversity(captions_of(captions, photos.split("train").ids))
    left_out = read_json(Path("data/statistics.json"))["left_out"]
    left_out_counts = count_left_out(left_out)
    details, evaluation = [], {}
    for (name, system), metrics in zip(systems.items(), results, strict=True):
        write_json(Path(f"metrics/scores/{name}.json"), scores := values(metrics))
        counts = {
            "run": name,
            "photos": len(system.ids),
            "photos_left_out": left_out_counts["image"],
            "captions_left_out": left_out_counts["caption"],
        }
        details.append(counts | diversity.of(system.captions))
        evaluation[name] = {
            "intervals": {metric: asdict(estimate) for metric, estimate in intervals(metrics).items()},
            "CIDEr": dict(zip(system.ids, metrics["CIDEr"].by_photo.round(4).tolist(), strict=True)),
            "copied": [id for id, text in zip(system.ids, system.captions, strict=True) if diversity.is_copied(text)],
            "usage": usage(system.captions, system.references),
        }
        say(f"{name}: BLEU-4 {scores['BLEU-4']:.3f}, CIDEr {scores['CIDEr']:.3f}, on {len(system.ids):,} images")
    if left_out:
        say(f"Left out of the data set: {summarize_left_out(left_out)}. See data/statistics.json.")
    write_json(Path("metrics/details.json"), details)
    write_json(Path("data/evaluation.json"), evaluation, indent=1)


if __name__ == "__main__":
    run(main)
