"""Matching the names that people and tools give photos to the photos."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from cutline.errors import CutlineError, some

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's.
ABSOLUTE = re.compile(r"[/\\~]|\w+:")


class PhotoIndex:
    """Photos, by any name that a caption file might give them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = dict.fromkeys(paths)
        self.by_name: dict[str, list[str]] = defaultdict(list)
        self.folders: set[tuple[str, ...]] = set()
        for path in self.paths:
            *folders, name = _parts(path)
            self.folders.add(tuple(folders))
            for key in {name, posixpath.splitext(name)[0]}:
                self.by_name[key].append(path)

    def __contains__(self, name: str) -> bool:
        return bool(self._namesakes(_parts(name)[-1]))

    def locate(self, names: Iterable[str], besides: Iterable[str] | None = None) -> list[str | None]:
        """The one photo that each name can mean. `besides` are the folders of the files that gave the names.

        A name may lack leading folders, or carry those of another machine. But `cats/1.jpg` and `dogs/1.jpg` are two
        photos, so a lone `1.jpg` is neither; nor is it `cats/1.jpg` where most names need no folder dropped.
        """
        names = list(names)
        self._require_one_root(names)
        found = [self._find(name, beside) for name, beside in zip(names, besides or [""] * len(names), strict=True)]
        surpluses = defaultdict(set)
        for path, surplus in found:
            surpluses[path].add(surplus)
        whole = 2 * sum(bool(path and not surplus) for path, surplus in found) > len(found)
        return [
            None if surplus and (len(surpluses[path]) > 1 or (whole and not ABSOLUTE.match(name))) else path
            for name, (path, surplus) in zip(names, found, strict=True)
        ]

    def _require_one_root(self, names: list[str]) -> None:
        """Refuse `names` that all resolve without their common first directory, while only some resolve with it."""
        if len({name.partition("/")[0] for name in names}) != 1:
            return
        exact = [name for name in names if name in self.paths]
        if 0 < len(exact) < len(names) and all(name.partition("/")[2] in self.paths for name in names):
            prefix, _, rest = exact[0].partition("/")
            raise CutlineError(
                f"{exact[0]} could be that file or {rest}. If the names start with the data directory's own name, "
                f"remove the leading {prefix}/ from each."
            )

    def match_file_names(self, names: Iterable[str]) -> dict[str, str]:
        """By name, the image with its file name in any directory. Empty unless file names are unique on both sides."""
        if len({file_name(path) for path in self.paths}) < len(self.paths):
            return {}
        matches: dict[str, str] = {}
        parts_by_path: dict[str, list[str]] = {}
        for name in names:
            parts = _parts(name)
            paths = self._namesakes(parts[-1])
            if len(paths) != 1:
                continue
            if parts_by_path.setdefault(paths[0], parts) != parts:
                return {}
            # A directory that is here and lacks the image is not another machine's.
            if not any(tuple(parts[start:-1]) in self.folders for start in range(len(parts) - 1)):
                matches[name] = paths[0]
        return matches

    def _find(self, name: str, beside: str) -> tuple[str | None, tuple[str, ...]]:
        """The photo, and the parts of the name that its path does not have."""
        for exact in (posixpath.normpath(posixpath.join(beside, name)), name):
            if exact in self.paths:
                return exact, ()
        parts, shared = _parts(name), {}
        for path in self._namesakes(parts[-1]):
            own = _parts(path)
            depth = min(len(own), len(parts))
            # A folder that is here and lacks the photo is not another machine's.
            elsewhere = any(tuple(parts[start:-1]) in self.folders for start in range(len(parts) - depth))
            if own[-depth:-1] == parts[-depth:-1] and not elsewhere:
                shared[path] = depth
        paths = [path for path, depth in shared.items() if depth == max(shared.values())]
        if len(paths) > 1:
            raise CutlineError(f"{name} could be {some(paths)}. Give its whole path.")
        if not paths:
            return None, ()
        return paths[0], (*parts[: -shared[paths[0]]], *parts[-1:] * (parts[-1] not in self.by_name))

    def _namesakes(self, name: str) -> list[str]:
        return self.by_name.get(name) or self.by_name.get(UPLOAD_PREFIX.sub("", name), [])


def file_name(name: str) -> str:
    """The last part of a path or an address, in one case."""
    return _parts(name)[-1]


def _parts(name: str) -> list[str]:
    if "://" in name or "/?d=" in name:  # The second is a local file in Label Studio.
        name = unquote(name.replace("/?d=", "/").partition("?")[0])
    return unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/"))).casefold().split("/")
