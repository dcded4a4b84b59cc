"""The images and captions that are left out of a data set."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cutline.sources.names import ABSOLUTE


@dataclass(frozen=True, slots=True)
class Omission:
    """One image or one caption. `name` is an image's path, or a caption's file and position in that file."""

    kind: Literal["image", "caption"]
    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def make_relative(omissions: Iterable[Omission], root: Path) -> list[Omission]:
    """Remove `root` and every other absolute path from the names, since reports are shared."""
    relative = []
    for omission in omissions:
        # Only a caption's name starts with `root`; an image's name is as the caption file gives it.
        name = omission.name.removeprefix(f"{root}{os.sep}") if omission.kind == "caption" else omission.name
        relative.append(replace(omission, name=shorten_absolute_path(name)))
    return relative


def shorten_absolute_path(name: str) -> str:
    """The file name of an absolute path or a URL. A relative path is returned unchanged."""
    if not ABSOLUTE.match(name):
        return name
    path = name.partition("?")[0] if "://" in name else name
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]
