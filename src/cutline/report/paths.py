"""Keeping the machine's absolute paths out of pages, which are shared."""

import os
from pathlib import PurePath
from typing import Any

PLACEHOLDER = "PATH_TO"
FREE_TEXT_SETTINGS = ("prompt",)


def mask_absolute_paths(value: Any) -> Any:
    """A copy of a setting or a section in which /home/me/model is PATH_TO/model."""
    if isinstance(value, dict):
        return {key: item if key in FREE_TEXT_SETTINGS else mask_absolute_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mask_absolute_paths(item) for item in value]
    if isinstance(value, str) and os.path.isabs(value):
        return f"{PLACEHOLDER}/{PurePath(value).name}"
    return value
