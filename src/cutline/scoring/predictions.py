"""Reading predictions in COCO's results format, and matching them to references."""

from collections import Counter
from pathlib import Path

from cutline.errors import CutlineError, some
from cutline.scoring.metrics import System
from cutline.sources.annotations import MAX_CAPTION_CHARACTERS, Annotations
from cutline.sources.markup import SPECIAL_TOKEN
from cutline.sources.names import PhotoIndex
from cutline.sources.text_files import json_values


def read_predictions(path: Path) -> dict[str, str]:
    """Each photo's caption, by its id as text. The lines of `cutline caption --json` and a mapping are read too."""
    items, pairs = list(json_values(path)), []
    if len(items) == 1 and isinstance(whole := items[0][1], dict) and "caption" not in whole:
        items = [(f"{path}, {id}", {"image_id": id, "caption": caption}) for id, caption in whole.items()]
    for where, item in items:
        id = item.get("image_id", item.get("image")) if isinstance(item, dict) else None
        if id is None or not isinstance(item.get("caption"), str):
            raise CutlineError(f'{where}: a prediction needs an "image_id" and a text as its "caption".')
        if len(item["caption"]) > MAX_CAPTION_CHARACTERS:
            raise CutlineError(f"{where}: the caption is over {MAX_CAPTION_CHARACTERS:,} characters.")
        pairs.append((str(id), item["caption"].encode(errors="ignore").decode()))
    if repeated := [id for id, count in Counter(id for id, _ in pairs).items() if count > 1]:
        raise CutlineError(f"{path} has more than one caption for the photos {some(repeated)}. Keep one for each.")
    return dict(pairs)


def match(predictions: dict[str, str], references: Annotations, name: str, subset: bool = False) -> System:
    """Pair predictions with references. Unless `subset` is set, every photo that has references needs one."""
    _require_no_special_tokens(predictions, name)
    known = {id: entry for id, entry in references.entries.items() if entry.captions}
    by_name = {entry.name: id for id, entry in known.items()}
    files = [id for id in predictions if id in by_name or (id not in known and not id.isdigit())]
    aliases = {file: by_name[path] for file, path in zip(files, PhotoIndex(by_name).locate(files), strict=True) if path}
    captions = {id if id in known else aliases.get(id, id): text for id, text in predictions.items()}
    if len(captions) < len(predictions):
        raise CutlineError(f"{name} names one photo in two ways. Keep one caption for each.")
    if unknown := [id for id in captions if id not in known]:
        raise CutlineError(f"{name} has captions for photos that have no references: {some(unknown)}.")
    if not subset and (missing := [id for id in known if id not in captions]):
        raise CutlineError(f"{name} has no caption for the photos {some(missing)}. --subset scores just the others.")
    ids = [id for id in known if id in captions]
    return System(ids, [captions[id] for id in ids], [known[id].captions for id in ids])


def _require_no_special_tokens(predictions: dict[str, str], name: str) -> None:
    tokens = {id: found for id, caption in predictions.items() if (found := SPECIAL_TOKEN.findall(caption))}
    if tokens:
        examples = some(sorted({token for found in tokens.values() for token in found}))
        raise CutlineError(
            f"{name} has special tokens ({examples}) in the captions of {some(tokens, 3)}. They would be scored as "
            "words and lower the scores. Remove them, for example by decoding with skip_special_tokens=True."
        )
