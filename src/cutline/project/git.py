"""Calling git."""

import os
import shutil
import subprocess

from cutline.errors import CutlineError

SOURCE_PATHS = ("dvc.yaml", "stages", "src", ".cutline")  # The code of a run, in a clone or in a project.


def git(*arguments: str, check: bool = True, **variables: str) -> str:
    if not shutil.which("git"):
        raise CutlineError("git is not installed, and DVC needs it.")
    environment = os.environ | variables
    result = subprocess.run(
        ["git", *arguments], env=environment, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode and check:
        raise CutlineError(f"git {arguments[0]} failed: {result.stderr.strip()}")
    return result.stdout


def resolve_commit(revision: str) -> str:
    """The hash of the commit that `revision` names, or an empty string."""
    return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", check=False).strip()


def list_untracked_sources() -> list[str]:
    """The paths below `SOURCE_PATHS` that git neither tracks nor ignores. A new directory is one path."""
    options = "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"
    return git("ls-files", *options, "--", *SOURCE_PATHS).split("\0")[:-1]
