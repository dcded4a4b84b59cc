"""Errors that a user can act on, and how a command shows them."""

import re
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from cutline.tables import printable

STARTED = time.time()  # Every part of the library imports this module first.


class CutlineError(Exception):
    """Bad input or a missing resource. The message names the cause and the way out."""

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


def escape_control_characters(message: str) -> str:
    """Escape all but line feeds and tabs, so that a file name or a caption cannot send commands to the terminal."""
    return re.sub(r"[^\n\t]+", lambda match: printable(match[0]), message)


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def say(message: str) -> None:
    """Tell the user something without mixing it into a command's results."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise CutlineError(f'this needs {some(missing)}. In a clone of Cutline, run: pip install ".[{extra}]"')


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, RuntimeError):
        return "out of memory" in str(error) or "allocate memory" in str(error)
    return isinstance(error, MemoryError)


@contextmanager
def as_command(interrupted: str = "Stopped.") -> Iterator[None]:
    """End the process with a message in place of a traceback unless the fault is Cutline's own."""
    try:
        yield
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        if interrupted:
            say(interrupted)
        raise SystemExit(130) from None
    except (CutlineError, OSError) as error:
        raise SystemExit(escape_control_characters(f"error: {error}")) from None
    except Exception as error:
        if not _is_out_of_memory(error):
            report = traceback.format_exc().rstrip()
            if (escaped_report := escape_control_characters(report)) != report:
                raise SystemExit(escaped_report) from None
            raise
        raise SystemExit(
            "error: out of memory. Lower runtime.micro_batch (or --batch-size) and run the same command again: "
            "training resumes from its last checkpoint."
        ) from None
