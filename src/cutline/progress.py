"""Progress bars, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """In a log file, where a bar cannot redraw itself, it is written twice a minute."""
    return tqdm(iterable, mininterval=0.1 if sys.stderr.isatty() else 30, maxinterval=30, **options)
