"""The counts and the message of the `left_out` list in data/statistics.json."""

from collections.abc import Mapping, Sequence

LeftOut = Sequence[Mapping[str, str]]  # Each item has a `kind`, a `name` and a `reason`.


def count_left_out(left_out: LeftOut) -> dict[str, int]:
    return {kind: sum(item["kind"] == kind for item in left_out) for kind in ("image", "caption")}


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def summarize_left_out(left_out: LeftOut) -> str:
    """Such as `13 images and 1 caption`, and empty for an empty list."""
    return " and ".join(format_count(count, kind) for kind, count in count_left_out(left_out).items() if count)
