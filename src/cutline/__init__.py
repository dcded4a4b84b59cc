"""Cutline trains, compares and ships image captioners."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cutline.errors import CutlineError
    from cutline.inference.captioner import Caption, Captioner

__all__ = ["Caption", "Captioner", "CutlineError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands which need no model do not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'cutline' has no attribute {name!r}")
    return getattr(import_module("cutline.errors" if name == "CutlineError" else "cutline.inference.captioner"), name)
