"""Running the Java programs that pycocoevalcap carries, without writing into its folder or hanging on it."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from cutline.errors import CutlineError


def find_java() -> str | None:
    """The `java` of JAVA_HOME, or else the one on PATH."""
    home = os.environ.get("JAVA_HOME")
    return (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")


def java_version() -> int | None:
    """The major version; None without Java, as on a Mac whose `java` only offers to install one."""
    if not (java := find_java()):
        return None
    result = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace")
    if match := re.search(r'version "(?:1\.)?(\d+)', result.stderr):
        return int(match[1])
    if result.returncode and "locate a Java Runtime" not in result.stderr:
        raise CutlineError(f"{java} does not start: {_last_words(result.stderr)} Mend Java, or turn METEOR off.")
    return None


def packaged(name: str) -> Path:
    """A file or folder of pycocoevalcap's."""
    spec = find_spec("pycocoevalcap")
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations))) / name


def run_java(what: str, arguments: list[str], lines: str = "") -> str:
    """Java's output for this input, in one locale and one encoding on every machine."""
    command = [find_java() or "java", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8", *arguments]
    result = subprocess.run(command, input=lines, capture_output=True, encoding="utf-8", errors="replace")
    if result.returncode:
        raise CutlineError(f"{what}'s Java ended with status {result.returncode}: {_last_words(result.stderr)}")
    return result.stdout


def _last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip() and not line.strip().startswith("at ")]
    return " ".join(lines[-3:])[:400] or "it left no message."
