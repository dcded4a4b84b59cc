"""Finding files in a user's folder."""

import os
from contextlib import suppress
from pathlib import Path

from cutline.errors import CutlineError
from cutline.files import digest

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".avif", ".heic", ".heif", ".jxl"),
)
UNSUPPORTED_SUFFIXES = (
    *(".svg", ".svgz", ".eps", ".ai", ".wmf", ".emf", ".cdr"),  # Vector graphics.
    *(".psd", ".psb", ".xcf", ".kra", ".ora"),  # Editors' documents.
    *(".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf"),  # Camera RAW.
    *(".raf", ".orf", ".rw2", ".rwl", ".pef", ".srw", ".x3f", ".3fr", ".iiq"),
    *(".jp2", ".j2k", ".jpf", ".jpx", ".jxr", ".exr", ".hdr", ".dcm", ".dicom", ".fits"),  # Other raster formats.
    *(".tga", ".pcx", ".dds", ".ico", ".icns", ".qoi", ".pbm", ".pgm", ".ppm", ".pnm"),
)
MASK_SUFFIX = "-masklabel.png"
# The last three are system directories at the root of a volume, which an ordinary user cannot read.
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found", "system volume information", "$recycle.bin"}


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


def is_unsupported_image(name: str) -> bool:
    """Whether `name` has the extension of an image format that Cutline does not read."""
    return name.lower().endswith(UNSUPPORTED_SUFFIXES)


def is_mask(name: str) -> bool:
    """Whether `name` is the training mask of another image. `is_photo` is also true for a mask."""
    return name.lower().endswith(MASK_SUFFIX)


def list_files(root: Path) -> list[str]:
    """Every file below `root` but hidden ones and clutter, as sorted relative paths with forward slashes.

    A directory that cannot be read raises `CutlineError`. A `root` that is missing or is a file has no files.
    """
    found: list[str] = []
    visited = set()
    pending = [(os.fspath(root), "")]
    while pending:
        directory, prefix = pending.pop()
        if (real_path := os.path.realpath(directory)) in visited:
            continue
        visited.add(real_path)
        subdirectories, files = _scan_directory(directory)
        found += (prefix + name for name in files)
        pending += ((os.path.join(directory, name), f"{prefix}{name}/") for name in sorted(subdirectories)[::-1])
    return sorted(found)


def _scan_directory(directory: str) -> tuple[list[str], list[str]]:
    """The names of the subdirectories and of the files in `directory`."""
    subdirectories, files = [], []
    try:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(directory) as entries:
            for entry in entries:
                if not _is_wanted(entry.name):
                    continue
                try:
                    is_directory, is_regular = entry.is_dir(), entry.is_file()
                except OSError as error:
                    if isinstance(error, PermissionError) and not is_photo(entry.name):
                        raise  # A link into an unreadable directory, whose target may be a directory of images.
                    is_directory = is_regular = False
                if is_directory:
                    subdirectories.append(entry.name)
                # Reading a pipe or a device can block. The image loader rejects those by name, so they are listed.
                elif is_regular or is_photo(entry.name) or not os.path.exists(entry.path):
                    files.append(entry.name)
    except OSError as error:
        raise CutlineError(
            f"cannot read the directory {error.filename or directory}: {error.strerror}. "
            "Make it readable, or move it elsewhere."
        ) from None
    return subdirectories, files


def hash_listing(root: Path) -> str:
    """A hash of the relative path, size and modification time of every file that `list_files` finds."""
    lines = []
    for name in list_files(root):
        with suppress(FileNotFoundError):  # A dangling link counts as absent until its target exists.
            status = os.stat(os.path.join(root, name))
            lines.append(os.fsencode(f"{name}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest(*lines)


def _is_wanted(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in CLUTTER
