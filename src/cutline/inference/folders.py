"""Which photos a run captions, and the .txt beside each."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cutline.errors import CutlineError, some
from cutline.files import digest, replacing
from cutline.photos.folders import is_mask, is_photo, is_unsupported_image, list_files
from cutline.sources.sidecars import find_sidecars
from cutline.temporary import remove_abandoned_directories


@dataclass
class ImageSelection:
    """The files of one shard."""

    images: list[str] = field(default_factory=list)  # Includes those in unsupported formats, which are failures.
    mask_count: int = 0
    original_count: int = 0  # Files in unsupported formats that have a readable version, as a.cr2 has in a.jpg.


def select_images(paths: Sequence[Path], shard: str) -> ImageSelection:
    """Expand the directories among `paths`. A file is classified alike whether it is named or found."""
    files = [file for path in paths for file in _list_images(path)]
    readable_stems = {os.path.splitext(file)[0] for file in files if is_photo(file)}
    selection = ImageSelection()
    for file in shard_of(files, shard):
        if is_mask(file):
            selection.mask_count += 1
        elif is_unsupported_image(file) and os.path.splitext(file)[0] in readable_stems:
            selection.original_count += 1
        else:
            selection.images.append(file)
    return selection


def _list_images(path: Path) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    images = [str(path / file) for file in list_files(path) if is_photo(file) or is_unsupported_image(file)]
    if not images:
        raise CutlineError(f"there are no photos in {path}.")
    return images


def shard_of(photos: list[str], shard: str) -> list[str]:
    """For "K/N", the paths whose hash is K - 1 modulo N. No path's shard depends on the other paths."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise CutlineError(f"--shard takes K/N with K from 1 to N, such as 1/4, and not {shard!r}.")
    shard_index, shard_count = int(match[1]) - 1, int(match[2])
    return [path for path in photos if _hash_path(path) % shard_count == shard_index]


def _hash_path(path: str) -> int:
    """A relative path stays relative, so that hosts with different working directories agree."""
    return int(digest(os.fsencode(os.path.normpath(path).replace(os.sep, "/"))), 16)


@dataclass
class Sidecars:
    """The .txt files that a run has to write."""

    overwrite: bool
    wanted: dict[str, str] = field(default_factory=dict)  # From a photo's path to its file's name.
    present: int = 0
    refused: list[str] = field(default_factory=list)  # An error for each photo that cannot have one.

    @classmethod
    def plan(cls, photos: Sequence[str], overwrite: bool) -> "Sidecars":
        plan, folders = cls(overwrite), defaultdict(list)
        for photo in photos:
            if not photo.lower().endswith(".txt"):  # A shell's * names the captions of an earlier run too.
                folders[os.path.dirname(photo)].append(photo)
        merged: dict[str, dict[str, str]] = defaultdict(dict)
        for folder, given in folders.items():
            merged[os.path.realpath(folder)] |= {os.path.basename(photo): photo for photo in given}
        for folder, named in merged.items():
            remove_abandoned_directories(Path(folder))  # Even if a killed run left nothing more to write there.
            try:
                plan._add(folder, named, os.listdir(folder))
            except OSError as error:
                plan.refused += (f"{photo}: {error.strerror}" for photo in named.values())
        return plan

    def _add(self, folder: str, photos: dict[str, str], files: list[str]) -> None:
        """A photo that was not named can still clash, since `prepare` would give it the same caption."""
        names = sorted({*filter(is_photo, files), *(name for name, photo in photos.items() if os.path.lexists(photo))})
        existing, owners = find_sidecars(names, files, (".txt",)), defaultdict(list)
        texts = {name: existing.get(name, [os.path.splitext(name)[0] + ".txt"])[0] for name in names}
        for name, text in texts.items():
            owners[_as_compared(text)].append(name)
        for name, photo in photos.items():
            if name not in texts:
                self.refused.append(f"{photo}: No such file or directory")
            elif len(rivals := owners[_as_compared(texts[name])]) > 1:
                self.refused.append(f"{photo}: {some(rivals)} clash, since they share {texts[name]}. Rename one.")
            elif name in existing and not self.overwrite:
                self.present += 1
            elif not os.access(folder, os.W_OK):
                self.refused.append(f"{photo}: its folder is read-only. Use --json, and send that to a file.")
            else:
                self.wanted[photo] = texts[name]

    def write(self, photo: str, caption: str) -> bool:
        """False where someone has written the file since the run began."""
        path = Path(photo).with_name(self.wanted[photo])
        try:
            with replacing(path, self.overwrite) as scratch:
                # A second line would be read as a second caption.
                scratch.write_bytes(
                    f"{' '.join(filter(None, caption.splitlines()))}\n".encode(errors="surrogateescape")
                )
        except FileExistsError:
            return False
        except OSError as error:
            raise CutlineError(f"cannot write {path}: {error.strerror}") from None
        return True


def _as_compared(name: str) -> str:
    """The usual file systems of macOS and Windows ignore case."""
    return name if sys.platform == "linux" else name.casefold()
