"""Captions in one small file for each image, beside it or in a parallel directory."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from cutline.errors import CutlineError, some
from cutline.sources.annotations import Annotations
from cutline.sources.caption_lines import infer_caption_unit, split_captions
from cutline.sources.columns import FileSettings, caption_columns
from cutline.sources.nested import expand_captions
from cutline.sources.text_files import parse_json_values, read_text, suggest_encoding

SUFFIXES = (".txt", ".caption", ".json")
CODE_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
JSON_START = re.compile(r"""\s*(\{\s*["']|\[\s*[{"])""")
YOLO_LABEL = re.compile(r"\d+( \d*\.\d+){4}")


def find_sidecars(photos: list[str], files: list[str], suffixes: tuple[str, ...]) -> dict[str, list[str]]:
    """By photo, its `a.jpg.txt` or else its `a.txt`, for each of the suffixes."""
    by_stem = {(stem, suffix.lower()): stem + suffix for stem, suffix in map(posixpath.splitext, files)}
    found: dict[str, list[str]] = {}
    for photo in photos:
        for suffix in suffixes:
            if file := by_stem.get((photo, suffix)) or by_stem.get((posixpath.splitext(photo)[0], suffix)):
                found.setdefault(photo, []).append(file)
    return found


def find_detached_sidecars(images: list[str], files: list[str], suffixes: tuple[str, ...]) -> dict[str, list[str]]:
    """By image, the files with its stem in other directories, such as `texts/a.txt` for `images/a.jpg`.

    Unless all stems are unique, the two paths may differ in only one directory.
    """
    images_by_name = defaultdict(list)
    for image in images:
        for name in (posixpath.basename(image), _get_stem(image)):
            images_by_name[name].append(image)
    has_unique_stems = all(len(matches) == 1 for matches in images_by_name.values())
    candidates = [file for file in files if file.lower().endswith(suffixes)]
    matches = {
        file: [
            image
            for image in images_by_name.get(_get_stem(file), ())
            if has_unique_stems or _are_in_parallel_directories(image, file)
        ]
        for file in candidates
    }
    paired = {file: matched for file, matched in matches.items() if matched}
    if len(paired) < 2:  # A table such as `train.txt` can share its stem with an image by coincidence.
        return {}
    sidecars: dict[str, list[str]] = {}
    for file, matched in paired.items():
        if len({posixpath.dirname(image) for image in matched}) > 1:
            raise CutlineError(f"{file} could be the caption of {some(matched)}. Move it beside its image.")
        for image in matched:
            sidecars.setdefault(image, []).append(file)
    return sidecars


def format_sidecar_pattern(image: str, file: str) -> str:
    """The value of `captions` that selects files like `file`, such as `"*.txt"` or `"texts/*.txt"`."""
    suffix = posixpath.splitext(file)[1].lower()
    shared = image.split("/")[:-1]
    directories = ["*" if directory in shared else directory for directory in file.split("/")[:-1]]
    prefix = "" if set(directories) <= {"*"} else "/".join(directories) + "/"
    return f'"{prefix}*{suffix}"'


def read_sidecars(root: Path, sidecars: dict[str, list[str]], settings: FileSettings) -> Annotations:
    # JSON beside a text only describes the download, as img2dataset's does.
    sidecars = {image: [file for file in files if not _is_json(file)] or files for image, files in sidecars.items()}
    found, patterns = Annotations(), set()
    with suggest_encoding((root / file for files in sidecars.values() for file in files), settings.encoding):
        for image, files in sidecars.items():
            texts = [read_text(root / file, settings.encoding) for file in files]
            if len({tuple(text.split()) for text in texts}) > 1:
                choices = " or ".join(format_sidecar_pattern(image, file) for file in files)
                raise CutlineError(
                    f"the captions of {image} could be in {some(files)}. Set datasets.custom.captions to {choices}."
                )
            patterns.add(format_sidecar_pattern(image, files[0]))
            found.add(files[0], image, _parse_sidecar(texts[0], root / files[0], settings, found) or [""])
    if not any(entry.captions for entry in found.entries.values()):
        raise CutlineError(
            f"the files {some(sorted(patterns))} in {root} hold no captions. Name the caption file in "
            "datasets.custom.captions, or the field of JSON files in datasets.custom.caption_column."
        )
    found.decisions.append(f"Captions: from the file with each image's name, in {some(sorted(patterns))}.")
    return found


def _parse_sidecar(text: str, path: Path, settings: FileSettings, found: Annotations) -> list[object]:
    """The captions in a file's `text`. Guesses are counted in `found`."""
    if _is_json(path.name):
        return _parse_json_captions(text, path, settings)
    if JSON_START.match(unfenced := CODE_FENCE.sub("", text)):
        if not (captions := _parse_json_captions(unfenced, path, settings)):
            raise CutlineError(f"{path} holds JSON with no caption field. Name it in datasets.custom.caption_column.")
        found.adjustments["Text files read as JSON"] += 1
        return captions
    if YOLO_LABEL.match(text):
        raise CutlineError(f"{path} holds bounding boxes. Name the caption file in datasets.custom.captions.")
    unit = settings.caption_per or infer_caption_unit(text)
    if not unit:
        raise CutlineError(
            f"the lines of {path} could be one caption or several. "
            "Set datasets.custom.caption_per to line, paragraph or file."
        )
    if not settings.caption_per and "\n" in text.strip():
        reading = "one caption a line" if unit == "line" else "one wrapped caption"
        found.adjustments[f"Files read as {reading} (`caption_per` overrides this)"] += 1
    return [*split_captions(text, unit)]


def _parse_json_captions(text: str, path: Path, settings: FileSettings) -> list[object]:
    captions: list[object] = []
    for _, value in parse_json_values(text, path):
        if isinstance(value, str):
            captions.append(value)
        elif isinstance(value, dict):
            for name in caption_columns(list(value), settings, str(path)):
                captions += expand_captions(value[name])
    return captions


def _are_in_parallel_directories(first_path: str, second_path: str) -> bool:
    """Whether the two directories are equal once at most one component is removed from each."""
    first, second = first_path.split("/")[:-1], second_path.split("/")[:-1]
    for end in (0, -1):
        while first and second and first[end] == second[end]:
            del first[end], second[end]
    return len(first) <= 1 and len(second) <= 1


def _get_stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _is_json(file: str) -> bool:
    return file.lower().endswith(".json")
