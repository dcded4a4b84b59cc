"""Reading a caption file in any of the formats that people have."""

from pathlib import Path

from cutline.errors import CutlineError
from cutline.sources.annotations import Annotations, NoCaptions
from cutline.sources.columns import FileSettings, Finds
from cutline.sources.delimited import read_delimited
from cutline.sources.json_files import read_json_captions
from cutline.sources.parquet import read_parquet
from cutline.sources.text_files import read_text, suggest_encoding
from cutline.sources.workbook import read_workbook

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
BINARY_SUFFIXES = (".parquet", ".xlsx")
CAPTION_SUFFIXES = (".csv", ".tsv", ".txt", ".token", *BINARY_SUFFIXES, *JSON_SUFFIXES)


def _is_local(name: str) -> bool:
    return "://" not in name


def read_captions(
    path: Path, settings: FileSettings | None = None, finds: Finds = _is_local, embedded: Path | None = None
) -> Annotations:
    """`finds` says whether a name leads to a photo. Pictures that the file holds are written below `embedded`."""
    settings, suffix = settings or FileSettings(), path.suffix.lower()
    if path.is_dir():
        raise CutlineError(
            f"{path} is a directory. Give one caption file, such as a project's data/references/val.json, "
            "or score a model on the directory with `cutline evaluate`."
        )
    if suffix in UNREAD_SUFFIXES:
        raise CutlineError(f"Cutline cannot read {path}. Save it as .xlsx, or as CSV in UTF-8.")
    if suffix == ".parquet":
        found = read_parquet(path, settings, finds, embedded)
    elif suffix == ".xlsx":
        found = read_workbook(path, settings, finds)
    else:
        with suggest_encoding([path], settings.encoding):
            if suffix in JSON_SUFFIXES:
                found = read_json_captions(path, settings, finds)
            else:
                found = read_delimited(read_text(path, settings.encoding), str(path), settings, finds)
    if not any(entry.captions for entry in found.entries.values()):
        raise NoCaptions(f"{path} holds no captions.", found)
    return found
