"""Dividing the lines of a sidecar file into captions."""

import re
from itertools import pairwise

from cutline.sources.columns import CaptionUnit

SENTENCE_END = re.compile(r"""[.!?…。！？؟।]["'”’)]*$""")
# The lookbehinds exempt initials and abbreviations such as "St.".
SENTENCE_BOUNDARY = re.compile(r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?…؟।]["'”’)]*\s+["'“‘(]*\w|[。！？]\w""")
CANNOT_END = re.compile(r"(,|\b(a|an|the|of|in|on|at|to|by|with|from|and|or|is|are|its|his|her|their))$")
MAY_START = re.compile(r"(a|an|the|one|two|three|there|this|some)\b")


def split_captions(text: str, unit: CaptionUnit) -> list[str]:
    separator = {"line": r"\s*\n\s*", "paragraph": r"\n\s*\n"}.get(unit)
    return re.split(separator, text.strip()) if separator else [text]


def infer_caption_unit(text: str) -> CaptionUnit | None:
    """`line` if each line is one whole sentence, `file` for one wrapped sentence, and otherwise None."""
    lines = [line.strip() for line in text.strip().split("\n")]
    if len(lines) == 1 or all(_is_one_sentence(line) for line in lines if line):
        return "line"
    return "file" if all(lines) and _is_wrapped_sentence(lines) else None


def _is_one_sentence(line: str) -> bool:
    return bool(SENTENCE_END.search(line)) and not SENTENCE_BOUNDARY.search(line)


def _is_wrapped_sentence(lines: list[str]) -> bool:
    """Whether no sentence ends before the last line does, and at least half of the line breaks are mid-sentence."""
    if SENTENCE_BOUNDARY.search(" ".join(lines)):
        return False
    is_terminated = SENTENCE_END.search(lines[-1])
    mid_sentence_count = sum(
        bool(CANNOT_END.search(line) or (is_terminated and next_line[0].islower() and not MAY_START.match(next_line)))
        for line, next_line in pairwise(lines)
    )
    return 2 * mid_sentence_count >= len(lines) - 1
