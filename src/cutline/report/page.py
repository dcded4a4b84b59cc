"""The report of a run: one HTML file that needs nothing beside it."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any

from PIL import Image

from cutline.features.prepared import read_prepared
from cutline.models.encoders.encoder import EncoderSpec
from cutline.models.manifest import Manifest
from cutline.models.record import Record
from cutline.photos.table import Photos
from cutline.report.heatmaps import thumbnail
from cutline.report.html import as_uri, thumbnails, write_page
from cutline.report.paths import PLACEHOLDER, mask_absolute_paths
from cutline.report.phases import PHASES, summarize_phases
from cutline.report.plots import curve_chart, length_chart
from cutline.report.settings import ReportSettings
from cutline.scoring.left_out import LeftOut, format_count, summarize_left_out
from cutline.scoring.predictions import read_predictions
from cutline.search.decoding import Decoding
from cutline.settings import dump_yaml
from cutline.sources.captions import captions_of

SPLITS = {"train": "Training", "holdout": "Held out", "val": "Validation", "test": "Test"}
MAX_SCORE_COLUMNS = 3  # Decodings in one table, so that it fits a phone and half a printed page.
MAX_LEFT_OUT_ROWS = 200


@dataclass(frozen=True)
class Results:
    """What a run's stages wrote."""

    settings: dict[str, Any]  # Those that it used, laid out as in params.yaml.
    started_from: str | None  # The model that brought its own encoder and decoder.
    commit: str
    changed_code: list[str]  # The source files that differ from `commit`, untracked ones included.
    versions: dict[str, str]
    command: str
    model: Path
    statistics: dict[str, Any]
    vocabulary: dict[str, Any]
    evaluation: dict[str, Any]
    details: list[dict[str, Any]]
    speeds: list[dict[str, Any]]
    photos: Photos
    file_names: dict[str, str]  # Each image's path from the data directory, by id.
    captions: Path
    predictions: Path
    heatmaps: dict[Path, dict[str, str]]


def write_report(path: Path, results: Results, report: ReportSettings) -> None:
    evaluation, manifest, record = results.evaluation, Manifest.read(results.model), Record.read(results.model)
    settings, encoder = dict(results.settings), EncoderSpec.read(results.model)
    if results.started_from:
        settings |= {"encoder": encoder.backbone, "encoders": {encoder.backbone: encoder.model_dump(mode="json")}}
        settings |= {"decoder": manifest.decoder, "decoders": {manifest.decoder: manifest.settings}}
    # Examples come from validation, so that reading the report tunes nothing on the test split.
    decoding = Decoding.model_validate(manifest.decoding).name
    shown = f"val-{decoding}"
    settings = mask_absolute_paths(settings)
    left_out = results.statistics["left_out"]
    photos = results.photos.split(*results.photos.scored_splits)
    items, judged_on = _items(results, photos), SPLITS[results.photos.choosing_split].lower()
    losses = {"train_loss": "training", "val_loss": judged_on}
    write_page(
        path,
        "report.html",
        run=results,
        settings=settings,
        settings_text=dump_yaml(settings),
        splits=SPLITS,
        started_from=mask_absolute_paths(results.started_from),
        path_placeholder=PLACEHOLDER,
        score_tables=_lay_out_score_tables(evaluation),
        scored_splits={split: SPLITS[split] for split in results.photos.scored_splits},
        decodings={name.removeprefix("val-"): _label_decoding(name) for name in evaluation if name.startswith("val-")},
        decoding=decoding,
        shown=shown,
        left_out_summary=summarize_left_out(left_out),
        left_out_rows=_sample_left_out(left_out),
        format_count=format_count,
        details={row["run"]: row for row in results.details},
        speeds={row["run"]: row["photos_per_second"] for row in results.speeds},
        phases=summarize_phases(record, results.statistics["captions"][results.photos.choosing_split]),
        judged_on=judged_on,
        loss_chart=curve_chart(record, PHASES, losses, "cross-entropy of a token"),
        cider_chart=curve_chart(record, PHASES, {"val_CIDEr": judged_on}, "CIDEr, greedy"),
        training_lengths=length_chart({"training captions": results.vocabulary["statistics"]["lengths"]}),
        caption_lengths=length_chart(evaluation[shown]["usage"]["lengths"]),
        examples=_examples(items, photos, decoding, report.examples),
        items=items,
        heatmaps=[drawn | {"picture": as_uri(Image.open(file))} for file, drawn in results.heatmaps.items()],
        pooled=encoder.pooled,
        label=label,
    )


def label(name: str) -> str:
    """`val-beam3` in words."""
    return f"{SPLITS[name.partition('-')[0]]}, {_label_decoding(name)}"


def _label_decoding(scores_name: str) -> str:
    _, search, *reranked = scores_name.split("-")
    return search.replace("beam", "beam ").replace("sample", "sampled") + ", re-ranked by CLIP" * bool(reranked)


def _lay_out_score_tables(scores_names: Iterable[str]) -> list[tuple[str, dict[str, str]]]:
    """Each table's split, and its columns' labels by scores name."""
    names = sorted(scores_names, key=lambda name: (name.endswith("-clip"), "greedy" not in name, len(name), name))
    return [
        (split_label, {name: _label_decoding(name) for name in columns})
        for split, split_label in SPLITS.items()
        for columns in batched((name for name in names if name.startswith(f"{split}-")), MAX_SCORE_COLUMNS)
    ]


def _sample_left_out(left_out: LeftOut) -> LeftOut:
    """At most `MAX_LEFT_OUT_ROWS` items, taken from each reason in turn so that a frequent one hides no other."""
    indices_by_reason: dict[str, list[int]] = {}
    for index, item in enumerate(left_out):
        indices_by_reason.setdefault(item["reason"], []).append(index)
    interleaved = [index for turn in zip_longest(*indices_by_reason.values()) for index in turn if index is not None]
    return [left_out[index] for index in sorted(interleaved[:MAX_LEFT_OUT_ROWS])]


def _items(results: Results, photos: Photos) -> list[dict[str, Any]]:
    """Every evaluated image, as gallery.js takes it. Its `views` are by decoding."""
    pictures, references = thumbnails(photos.paths, photos.hashes), captions_of(results.captions, photos.ids)
    items: dict[str, dict[str, Any]] = {
        id: {
            "id": id,
            "file": results.file_names[id],
            "split": photos.splits[row],
            "picture": pictures[row],
            "references": references[row],
            "views": {},
        }
        for row, id in enumerate(photos.ids)
    }
    for name, result in results.evaluation.items():
        copied, decoding = {*result["copied"]}, name.partition("-")[2]
        for id, caption in read_predictions(results.predictions / f"{name}.json").items():
            view = {"score": result["CIDEr"][id], "tag": "copied" if id in copied else "new"}
            items[id]["views"][decoding] = view | {"sides": [{"captions": [caption]}]}
    return [*items.values()]


def _examples(
    items: list[dict[str, Any]], photos: Photos, decoding: str, count: int
) -> dict[str, list[dict[str, Any]]]:
    rows = [row for row, item in enumerate(items) if item["split"] == "val"]
    order = sorted(rows, key=lambda row: items[row]["views"][decoding]["score"])
    drawn = random.Random(0).sample(rows, min(count, len(rows)))

    def example(row: int) -> dict[str, Any]:
        picture = as_uri(thumbnail(read_prepared(photos.paths[row], photos.hashes[row]), 400))
        return items[row] | items[row]["views"][decoding] | {"picture": picture}

    groups = {"Best": order[::-1][:count], "Worst": order[:count], "At random": drawn}
    return {title: [*map(example, chosen)] for title, chosen in groups.items() if chosen}
