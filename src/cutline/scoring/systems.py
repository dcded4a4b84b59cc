"""Files of predictions, read beside a file of references."""

from dataclasses import replace
from pathlib import Path

from cutline.errors import CutlineError, say, some
from cutline.photos.folders import is_photo, list_files
from cutline.runtime import Runtime
from cutline.scoring.chair import word_list
from cutline.scoring.metrics import ScoreSettings, System
from cutline.scoring.predictions import match, read_predictions
from cutline.sources.annotations import Annotations
from cutline.sources.caption_files import read_captions
from cutline.sources.columns import FileSettings
from cutline.sources.names import PhotoIndex
from cutline.sources.objects import read_objects


def score_settings(
    meteor: bool, spice: bool, photos: Path | None, objects: Path | None, words: Path | None, runtime: Runtime
) -> ScoreSettings:
    """From a command's options. CHAIR was asked for by name, so a word list that cannot be had is an error."""
    if words and not objects:
        raise CutlineError("--chair-words is for --chair, which names the photos' objects. Give both, or neither.")
    if words:
        require_file(words, "CHAIR's word list for --chair-words")
    listed = str(word_list(words, runtime.cache)) if objects else None
    (settings := ScoreSettings(meteor=meteor, spice=spice, clipscore=bool(photos), chair_words=listed)).check()
    return settings


def read_systems(
    predictions: list[Path],
    references: Path,
    file: FileSettings,
    subset: bool,
    photos: Path | None = None,
    objects: Path | None = None,
) -> list[System]:
    """Each file of predictions beside its references, and with the paths and the objects of its photos if given."""
    for path in predictions:
        require_file(path, "a file of predictions")
    require_file(references, "a caption file of references")
    if objects:
        require_file(objects, "COCO's instances file for --chair")
    found = read_captions(references, file)
    say(f"References in {found.decisions[0]}")
    for line in (*found.decisions[1:], *found.format_adjustments()):
        say(line)
    if found.left_out:
        say(f"Left out: {some(found.left_out)}")
    systems = [match(read_predictions(path), found, str(path), subset) for path in predictions]
    ids = systems[0].ids
    if differing := sorted({id for system in systems for id in {*system.ids} ^ {*ids}}):
        raise CutlineError(f"only one of the two systems has captions for the photos {some(differing)}.")
    paths, names = _locate(ids, found, photos) if photos else (), read_objects(objects, ids) if objects else ()
    file_names = [found.entries[id].name for id in ids]
    return [replace(system, paths=paths, objects=names, file_names=file_names) for system in systems]


def require_file(path: Path, description: str) -> None:
    """A pipe is accepted, so that a shell's process substitution works."""
    if path.is_dir():
        raise CutlineError(f"{path} is a directory. Expected {description}.")
    if not path.exists():
        raise CutlineError(f"{path} does not exist. Expected {description}.")


def _locate(ids: list[str], references: Annotations, folder: Path) -> list[str]:
    if not folder.is_dir():
        raise CutlineError(f"{folder} is not a directory. Expected the directory that holds the images.")
    names = [references.entries[id].name for id in ids]
    paths = PhotoIndex(filter(is_photo, list_files(folder))).locate(names)
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise CutlineError(f"{folder} lacks the photos {some(missing)}.")
    return [str(folder / str(path)) for path in paths]
