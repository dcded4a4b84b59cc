"""Finding installed fonts that have a caption's letters."""

from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from cutline.errors import say

DEFAULT = font_manager.findfont("DejaVu Sans")


@cache
def _letters(path: str) -> frozenset[int]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())


@cache
def _installed() -> list[str]:
    # Not matplotlib's own list, which it caches and which would miss a font that was installed since.
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, "Regular" not in path, path))


@cache
def _advise() -> None:
    say("No installed font has these captions' letters, so heatmaps number the words. Install Noto Sans for them.")


def font_for(text: str) -> str | None:
    """The file of a font that can write all of `text`."""
    needed = {ord(letter) for letter in text if letter.isprintable()}
    if needed <= _letters(DEFAULT):
        return DEFAULT
    path = next((path for path in _installed() if needed <= _letters(path)), None)
    if path is None:
        _advise()
    return path
