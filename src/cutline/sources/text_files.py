"""From a file to text or JSON, within limits."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError

MAX_FILE_BYTES = 2_000_000_000
NOT_SPACE = re.compile(r"\S")


class EncodingError(CutlineError):
    """A file that cannot be decoded. Its message names no setting, since not every file has one."""

    def __init__(self, path: Path, line_number: int, encoding: str) -> None:
        self.cause = f"{path}, line {line_number} is not {_get_encoding_name(encoding)} text."
        super().__init__(f"{self.cause} Save that file as {_get_encoding_name(encoding)}.")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """The text with universal newlines and no byte-order mark."""
    if path.is_dir():
        raise CutlineError(f"{path} is a directory. Give the path of a file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CutlineError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**9} GB for a caption file.")
    content = path.read_bytes()
    try:
        text = content.decode(encoding)
    except LookupError:
        raise CutlineError(f"the `encoding` setting is {encoding!r}, which is no known encoding.") from None
    except UnicodeError as error:
        raise EncodingError(path, content.count(b"\n", 0, getattr(error, "start", 0)) + 1, encoding) from None
    # A single-byte encoding decodes UTF-8 without an error, to the wrong characters.
    if len(text) == len(content) and not content.isascii() and _can_decode(content, "utf-8"):
        raise CutlineError(
            f"{path} is UTF-8 text, and `encoding` is {encoding}. "
            "Set it to utf-8, and save any caption file that is in another encoding as UTF-8."
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def suggest_encoding(paths: Iterable[Path], encoding: str) -> Iterator[None]:
    """Make an `EncodingError` name the `encoding` setting only if that would garble none of the text in `paths`."""
    try:
        yield
    except EncodingError as error:
        if _has_mixed_encodings([path.read_bytes() for path in paths if path.is_file()], encoding):
            name = _get_encoding_name(encoding)
            error.args = (f"{error.cause} Other captions are, so save that file as {name}.",)
        else:
            error.args = (
                f"{error.cause} Save it as UTF-8, or set `encoding` (datasets.custom.encoding, or --encoding) "
                "to what it is, such as cp1252, utf-16 or gbk.",
            )
        raise


def _has_mixed_encodings(contents: list[bytes], encoding: str) -> bool:
    if len({b"\0" in content for content in contents if content}) > 1:  # UTF-16 would garble even ASCII.
        return True
    if _get_encoding_name(encoding) == "UTF-8":  # One file can mix encodings too, if lines were appended to it.
        contents = [line for content in contents for line in content.splitlines()]
    results = Counter(_can_decode(content, encoding) for content in contents if not content.isascii())
    # A few short texts in a multi-byte encoding are valid in another by coincidence.
    return 100 * results[True] > results[False]


def _can_decode(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeError:
        return False
    return True


def _get_encoding_name(encoding: str) -> str:
    return codecs.lookup(encoding).name.upper()


def json_values(path: Path, encoding: str = "utf-8") -> Iterator[tuple[str, Any]]:
    return parse_json_values(read_text(path, encoding), path)


def parse_json_values(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each value and where it stands: the one of a JSON file, or the many of JSON Lines. A list gives its items."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    position, end, line = 0, 0, 1
    while start := NOT_SPACE.search(text, end):
        position, line = start.start(), line + text.count("\n", position, start.start())
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise CutlineError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise CutlineError(f"{path}, line {line}: the JSON is nested too deeply to be captions.") from None
        except ValueError as error:
            raise CutlineError(f"{path}, from line {line}: {error}.") from None
        if isinstance(value, list):
            yield from ((f"{path}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"{path}, line {line}", value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(item := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} stands twice in one object. Keep one, with a list for several captions")
    if "raw" in item:
        item.pop("tokens", None)  # Karpathy's go unused, and would take most of the memory.
    return item
