"""A user's own folder: finding its captions and matching them to its photos."""

import posixpath
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath

from cutline.errors import CutlineError, some
from cutline.photos.folders import is_mask, is_photo, is_unsupported_image, list_files
from cutline.sources.annotations import NO_CAPTION, SPLITS, UNSUPPORTED_FORMAT, Annotations, Entry, NoCaptions
from cutline.sources.caption_files import BINARY_SUFFIXES, CAPTION_SUFFIXES, UNREAD_SUFFIXES, read_captions
from cutline.sources.columns import FileSettings
from cutline.sources.names import ABSOLUTE, PhotoIndex
from cutline.sources.parquet import SHARD
from cutline.sources.sidecars import (
    SUFFIXES,
    find_detached_sidecars,
    find_sidecars,
    format_sidecar_pattern,
    read_sidecars,
)
from cutline.sources.text_files import suggest_encoding

NOT_CAPTIONS = re.compile(r"readme|licen[cs]e|copying|citation|notes?\.|dataset_infos?\.|.*Images\.txt$", re.I)
DOWNLOAD_LOG = re.compile(r"\d+(\.parquet|_stats\.json)$")  # img2dataset's.
SPLIT_FOLDER = re.compile(rf"(?:^|/)({'|'.join(SPLITS)})[\d _-]*(?:set|data|images|photos)?(?=/)")


def read_folder(root: Path, named: list[str], settings: FileSettings, embedded: Path | None = None) -> Annotations:
    """The folder's captions, with each entry named by its photo's path. `named` overrides the search for them."""
    files = list_files(root)
    images = [file for file in files if is_photo(file) and not is_mask(file)]
    unsupported = [file for file in files if is_unsupported_image(file)]
    detail = f" The format of {some(unsupported, 2)} is not supported." if unsupported else ""
    no_photos = CutlineError(
        f"found no photos in {root}.{detail} Set data_dir to the folder that holds photos and captions."
    )
    if not images and not any(file.endswith(".parquet") for file in files):
        raise no_photos
    patterns = [name for name in named if posixpath.basename(name).startswith("*.")]
    if named and not patterns:
        found = _read_files(root, named, files, settings, embedded)
    else:
        selected = _select_files(files, patterns or [f"*{suffix}" for suffix in SUFFIXES])
        suffixes = tuple(posixpath.basename(pattern)[1:].lower() for pattern in patterns) or SUFFIXES
        sidecars = find_sidecars(images, selected, suffixes) or find_detached_sidecars(images, selected, suffixes)
        if patterns and not sidecars:
            raise CutlineError(f"no image in {root} has a {some(patterns)} file. Check datasets.custom.captions.")
        if not patterns and (caption_files := _find_caption_files(root, files, sidecars)):
            found = _read_files(root, caption_files, files, settings, embedded)
        else:
            found = read_sidecars(root, sidecars, settings)
            _omit_unpaired_sidecars(found, selected, sidecars)
    if not images and not any(entry.embedded for entry in found.entries.values()):
        raise no_photos
    _split_by_folder(found)
    found.omit_unreferenced_images(images, NO_CAPTION)
    found.omit_unreferenced_images(unsupported, UNSUPPORTED_FORMAT)
    if masks := set(filter(is_mask, files)) - {entry.name for entry in found.entries.values()}:
        found.adjustments["Masks skipped"] = len(masks)
    return found


def _select_files(files: list[str], patterns: list[str]) -> list[str]:
    """The `files` that match a pattern in any case. Only `*` is a wildcard."""
    patterns = [re.sub(r"[?\[]", r"[\g<0>]", pattern.lower()) for pattern in patterns]
    return [file for file in files if any(fnmatchcase(file.lower(), pattern) for pattern in patterns)]


def _omit_unpaired_sidecars(found: Annotations, files: list[str], sidecars: dict[str, list[str]]) -> None:
    paired = {file for group in sidecars.values() for file in group}
    suffixes = {posixpath.splitext(file)[1].lower() for file in paired}
    caption_suffixes = tuple(suffixes - {".json"} or suffixes)
    for file in files:
        name = posixpath.basename(file)
        is_caption = name.lower().endswith(caption_suffixes) and not (
            NOT_CAPTIONS.match(name) or DOWNLOAD_LOG.match(name)
        )
        if is_caption and file not in paired:
            found.omit_caption(file, "no image in a supported format has this name")


def _find_caption_files(root: Path, files: list[str], sidecars: dict[str, list[str]]) -> list[str]:
    """Empty where the captions lie beside the photos."""
    taken = {file for group in sidecars.values() for file in group}
    kinds = tuple({posixpath.splitext(file)[1].lower() for file in taken})
    sidecar_directories = {posixpath.dirname(file) for file in taken}
    candidates = [
        file
        for file in files
        if file.lower().endswith(CAPTION_SUFFIXES) and file not in taken
        if not NOT_CAPTIONS.match(name := posixpath.basename(file)) and not (taken and DOWNLOAD_LOG.match(name))
        # Others of their kind are the captions of photos that have gone, unless their name says otherwise.
        if not name.lower().endswith(kinds)
        or "caption" in posixpath.splitext(name if posixpath.dirname(file) in sidecar_directories else file)[0].lower()
    ]
    exported = {f"{posixpath.splitext(file)[0]}.xlsx" for file in candidates if not file.endswith(".xlsx")}
    candidates = [file for file in candidates if file not in exported]
    if not candidates and not taken:
        if unread := [file for file in files if file.lower().endswith(UNREAD_SUFFIXES)]:
            return unread
        raise NoCaptions(f"found no captions in {root}. docs/data.md lists the formats that Cutline reads.")
    choices = sorted({SHARD.sub("", file) for file in candidates})
    splits = [_split_in(file) for file in choices]
    patterns = {format_sidecar_pattern(image, file) for image, group in sidecars.items() for file in group}
    texts = sorted(pattern for pattern in patterns if not pattern.endswith('.json"'))
    if (choices and texts) or (len(choices) > 1 and (None in splits or len(set(splits)) < len(splits))):
        raise CutlineError(
            f"the captions in {root} could be in {some([*texts, *candidates])}. Name one in datasets.custom.captions."
        )
    return candidates


def _split_in(path: str) -> str | None:
    """The split that a path such as `train/metadata.jsonl` or `captions_val2017.json` names."""
    splits = {SPLITS[word] for word in re.findall("[a-z]+", path.lower()) if word in SPLITS}
    return splits.pop() if len(splits) == 1 else None


def _read_files(
    root: Path, caption_files: list[str], files: list[str], settings: FileSettings, embedded: Path | None
) -> Annotations:
    index, found, listed = PhotoIndex(filter(is_photo, files)), Annotations(), []
    several = len({SHARD.sub("", file) for file in caption_files}) > 1
    for file in caption_files:
        if not (root / file).resolve().is_file() or ".." in Path(file).parts or Path(file).is_absolute():
            raise CutlineError(f"datasets.custom.captions must name a file inside {root}, and {file} is none.")
    text_paths = [root / file for file in caption_files if not file.lower().endswith(BINARY_SUFFIXES)]
    for file in caption_files:
        with suggest_encoding(text_paths, settings.encoding):
            read = read_captions(root / file, settings, index.__contains__, embedded)
        found.merge_messages(read)
        split = _split_in(file) if several else None
        if split and not all(entry.split for entry in read.entries.values()):
            found.decisions.append(f"Splits: {file} is {split}, by its name.")
        listed += [(file, entry.split or split, entry) for entry in read.entries.values()]
    paths = _locate_images([(file, entry) for file, _, entry in listed], index, files, found)
    ids: dict[str, str] = {}
    for (file, split, entry), path in zip(listed, paths, strict=True):
        merged = found.add(file, path or entry.name, (), split, entry.id if entry.embedded else None)
        merged.captions += entry.captions
        merged.embedded = entry.embedded
        ids.setdefault(merged.id, entry.id)
    if len(set(ids.values())) == len(ids):
        found.entries = {ids[key]: replace(entry, id=ids[key]) for key, entry in found.entries.items()}
    return found


def _locate_images(
    listed: list[tuple[str, Entry]], index: PhotoIndex, files: list[str], found: Annotations
) -> list[str | None]:
    """The path of each entry's image, or None. `listed` pairs each entry with its caption file."""
    names = [entry.name for _, entry in listed]
    directories = [posixpath.dirname(file) for file, _ in listed]
    paths = [
        entry.name if entry.embedded else path
        for (_, entry), path in zip(listed, index.locate(names, directories), strict=True)
    ]
    missing = [row for row, path in enumerate(paths) if not path]
    # A separate index, so that `a.psd` does not make the name `a` ambiguous beside `a.jpg`.
    unsupported = PhotoIndex(filter(is_unsupported_image, files))
    located = unsupported.locate([names[row] for row in missing], [directories[row] for row in missing])
    for row, path in zip(missing, located, strict=True):
        paths[row] = path
    absolute_rows = [row for row, name in enumerate(names) if ABSOLUTE.match(name)]
    # If any absolute path matches with its directories, those are significant for the others too.
    if absolute_rows and not any(paths[row] for row in absolute_rows):
        matches = index.match_file_names(names)
        for row in absolute_rows:
            path = matches.get(names[row])
            if path and len({_get_directory_split(names[row]), _get_directory_split(path)} - {None}) < 2:
                paths[row] = path
                found.adjustments["Images matched by file name alone, since every name is unique"] += 1
    return paths


def _get_directory_split(path: str) -> str | None:
    """The split that the parent directory of `path` names."""
    return _split_in(PureWindowsPath(path).parent.name)


def _split_by_folder(found: Annotations) -> None:
    """A lone `train` folder is no split: it may hold photos of trains."""
    entries = list(found.entries.values())
    splits = [
        SPLITS[match[1]] if (match := SPLIT_FOLDER.search((e.id if e.embedded else e.name).lower())) else None
        for e in entries
    ]
    if len({*splits} - {None}) > 1 and not any(entry.split for entry in entries):
        found.decisions.append("Splits: from the names of the photos' folders.")
        for entry, split in zip(entries, splits, strict=True):
            entry.split = split
