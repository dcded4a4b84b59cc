"""A photo's captions as text, CSV or JSON."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cutline.errors import some
from cutline.search.captions import Caption
from cutline.tables import csv_row, printable

CSV_HEADER = "image,caption,log_probability"


def prefixed(result: Caption, prefix: str) -> Caption:
    """With `prefix` before each text, and a space between them unless it ends in one."""
    start = prefix + " " * bool(prefix[-1:].strip())
    return replace(result, text=start + result.text, candidates=[prefixed(c, prefix) for c in result.candidates])


def record(photo: str, result: Caption, several: bool) -> dict[str, Any]:
    """A line of `caption --json`, which is also the service's answer."""
    best, *_ = items = [
        {
            "caption": c.text,
            "log_probability": round(c.log_probability, 4),
            "confidence": round(c.confidence, 4),
            "truncated": c.truncated,
        }
        for c in result.candidates
    ]
    return {"image": photo, **best, **({"candidates": items} if several else {})}


def format_truncation_warning(truncated_images: Sequence[str], caption_count: int) -> str:
    return (
        f"{len(truncated_images):,} of {caption_count:,} captions were truncated at the token limit: "
        f"{some(truncated_images, 3)}. Each ends at its last complete sentence, if it has one."
    )


def lines(photo: str, result: Caption, style: str, several: bool) -> list[str]:
    if style == "json":
        return [json.dumps(record(photo, result, several))]
    if style == "csv":
        return [csv_row([photo, c.text, round(c.log_probability, 4)]) for c in result.candidates]
    scores = [f"\t{c.log_probability:.2f}" if several else "" for c in result.candidates]
    return [
        f"{printable(photo)}\t{printable(c.text)}{score}" for c, score in zip(result.candidates, scores, strict=True)
    ]
