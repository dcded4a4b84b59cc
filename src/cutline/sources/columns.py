"""Which columns of a table hold the photo, its captions and its split."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cutline.errors import CutlineError, some
from cutline.photos.folders import is_photo
from cutline.settings import Settings
from cutline.sources.annotations import SPLITS, as_text
from cutline.sources.names import file_name

# In order of preference: a file's name says more than an id.
IMAGE_COLUMNS = (
    *("filename", "filepath", "imagepath", "imagefile", "imagefilename", "imagename", "imgpath", "imgname", "path"),
    *("file", "image", "img", "photo", "picture", "imageurl", "imgurl", "photourl", "url", "imagesrc", "imgsrc", "src"),
    *("imageid", "imgid", "photoid", "name", "id", "key"),
)
CAPTION_COLUMNS = (
    "caption|captionstr|text|sentence|raw",
    "description|comment|(image)?alt(text)?|reference|referencestr",
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
Finds = Callable[[str], bool]  # Whether a name leads to a photo.
CaptionUnit = Literal["line", "paragraph", "file"]


class FileSettings(Settings):
    """How to read a caption file. A column that is not named here is found by its name and its values."""

    encoding: str = "utf-8"
    sheet: str | None = None
    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    caption_per: CaptionUnit | None = None  # In a sidecar file.


@dataclass(frozen=True)
class Columns:
    image: str
    captions: list[str]
    split: str | None

    @classmethod
    def find(cls, rows: Sequence[Mapping[str, object]], settings: FileSettings, finds: Finds, file: str) -> "Columns":
        """`rows` is a sample whose rows all have every column."""
        names = list(rows[0])
        captions = caption_columns(names, settings, file)
        values = {n: [text for row in rows if (text := as_text(row[n]))] for n in names if n not in captions}
        image = _image_column(values, settings.image_column, finds, file)
        if not image or not captions:
            raise no_columns(file, names)
        splits = _named(names, settings.split_column, SPLIT_COLUMNS)
        if settings.split_column and not splits:
            raise CutlineError(f"{file} has no column {settings.split_column!r}. Its columns are: {some(names, 20)}.")
        splits = splits or [name for name in values if mostly(text.lower() in SPLITS for text in values[name])]
        if len(splits) > 1:
            raise CutlineError(
                f"{file}: the splits could be in {some(splits)}. Keep one, or name it in `split_column`."
            )
        return cls(image, captions, splits[0] if splits else None)

    def __str__(self) -> str:
        splits = f", splits from {self.split!r}" if self.split else ""
        return f"photos from the column {self.image!r}, captions from {some(map(repr, self.captions))}{splits}"


def is_header(names: Sequence[str], settings: FileSettings, file: str) -> bool:
    return bool(_named(names, settings.image_column, IMAGE_COLUMNS) and caption_columns(names, settings, file))


def caption_columns(names: Sequence[str], settings: FileSettings, file: str) -> list[str]:
    patterns = [rf"({usual})s?\d*" for usual in CAPTION_COLUMNS]
    found = _named(names, settings.caption_column, patterns)
    # Only a caption is surely one: `text` beside a description may be the words on a sign.
    if not settings.caption_column and _named(found, None, [r"texts?\d*"]):
        found += _named(names, None, patterns[1:])
    if len({_plain(name).rstrip("0123456789") for name in found}) > 1:
        raise CutlineError(f"{file}: the captions could be in {some(found)}. Name one in `caption_column`.")
    return found


def find_usual_image_columns(names: Sequence[str]) -> list[str]:
    """The `names` that are in `IMAGE_COLUMNS`, in order of preference."""
    return [name for pattern in IMAGE_COLUMNS for name in _named(names, None, [pattern])]


def _image_column(values: dict[str, list[str]], given: str | None, finds: Finds, file: str) -> str | None:
    """Values count for more than a column's name: a row number in `id` can pass for the name of a photo."""
    if given:
        return next(iter(_named(values, given, ())), None)
    usual = find_usual_image_columns(list(values))
    files = [name for name in values if mostly(is_photo(file_name(text)) for text in values[name])]
    merits = {name: (mostly(map(finds, values[name])), name in files, name in usual) for name in (*usual, *files)}
    best = [name for name, merit in merits.items() if merit == max(merits.values())]
    if len({tuple(map(file_name, values[name])) for name in best if name in files}) > 1:
        raise CutlineError(f"{file}: the photos could be in {some(best)}. Name one in `image_column`.")
    return best[0] if best else None


def no_columns(file: str, names: Sequence[str]) -> CutlineError:
    return CutlineError(
        f"{file}: found no photo and caption columns in {some((repr(name[:40]) for name in names), 10)}. "
        "Name them in `image_column` and `caption_column`, or add a header such as `image,caption`."
    )


def mostly(truths: Iterable[bool]) -> bool:
    return sum(1 if truth else -1 for truth in truths) > 0


def _named(names: Iterable[str], given: str | None, patterns: Iterable[str]) -> list[str]:
    """The columns that fit the first pattern that any fits, in any case or spacing."""
    for pattern in [re.escape(_plain(given))] if given else patterns:
        if found := [name for name in names if re.fullmatch(pattern, _plain(name))]:
            return found
    return []


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
