"""Captioning a data set with a finished model, outside any project."""

import json
from contextlib import suppress
from pathlib import Path

from cutline.errors import CutlineError, say, some
from cutline.files import write_json
from cutline.inference.captioner import Captioner, EmptyCaptionError
from cutline.inference.lines import format_truncation_warning
from cutline.models.record import Record
from cutline.photos.table import Photos, coco_id
from cutline.progress import progress_bar


def require_unseen(model: Path, photos: Photos, way_out: str) -> None:
    if not (model / "training.json").exists():
        return say(f"{model} does not record the photos that it was trained on, so they cannot be refused.")
    Record.read(model).require_unseen(photos, way_out)


def caption_all(captioner: Captioner, photos: Photos) -> list[str]:
    """One text per image. An empty caption is kept, since omitting a failed image would raise the scores."""
    texts, truncated_ids, empty_ids = [], [], []
    with progress_bar(total=len(photos), desc="captions", unit="photo") as bar:
        for image_id, result in zip(photos.ids, captioner.stream(photos.paths, attention=False), strict=True):
            if isinstance(result, EmptyCaptionError):
                texts.append("")
                empty_ids.append(image_id)
            elif isinstance(result, CutlineError):
                raise result
            else:
                texts.append(result.text)
                if result.truncated:
                    truncated_ids.append(image_id)
            bar.update()
    if truncated_ids:
        say(format_truncation_warning(truncated_ids, len(texts)))
    if empty_ids:
        say(f"error: {len(empty_ids):,} of {len(texts):,} captions are empty: {some(empty_ids, 3)}.")
    return texts


def require_replaceable(path: Path) -> None:
    """Only predictions that are laid out to the byte as Cutline writes them may be replaced."""
    if not path.exists():
        return
    with suppress(OSError, ValueError, TypeError, RecursionError):
        items = json.loads(text := path.read_text("utf-8"))
        same_layout = json.dumps(items, indent=1, ensure_ascii=False) + "\n" == text
        if same_layout and items and all([*item] == ["image_id", "caption"] for item in items):
            return
    raise CutlineError(f"{path} exists, and is not a file of predictions that Cutline wrote. Choose another name.")


def write_predictions(path: Path, photos: Photos, captions: list[str]) -> None:
    items = [{"image_id": coco_id(id), "caption": text} for id, text in zip(photos.ids, captions, strict=True)]
    write_json(path, items, indent=1)
    say(f"Wrote {len(items):,} captions to {path}.")
