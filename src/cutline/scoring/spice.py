"""SPICE (Anderson et al., 2016), by its own jar, with Stanford CoreNLP from the user's cache."""

import json
import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cutline.errors import CutlineError, say
from cutline.files import read_json
from cutline.scoring.java import java_version, packaged, run_java
from cutline.scoring.ngrams import Tokens
from cutline.sources.download import Archive, provide

CORENLP = Archive("https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip", 403157240, None)
JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")


def require_java() -> None:
    if (version := java_version()) is None or not 8 <= version <= 11:
        found = f"this is Java {version}" if version else "none is installed"
        raise CutlineError(f"SPICE needs Java 8 or 11, and {found}. Point JAVA_HOME at one, or turn SPICE off.")


def corenlp_jars(folder: Path) -> list[Path]:
    jars = [folder / CORENLP.name.removesuffix(".zip") / name for name in JARS]
    if not all(map(zipfile.is_zipfile, jars)):
        provide((CORENLP,), folder)
    return jars


def spice(pairs: Sequence[tuple[Tokens, Sequence[Tokens]]], cache: Path) -> np.ndarray:
    """The F-score of each caption against its references."""
    require_java()
    jars = corenlp_jars(cache / "corenlp")
    items = [
        {"image_id": number, "test": " ".join(caption), "refs": [*map(" ".join, references)]}
        for number, (caption, references) in enumerate(pairs)
    ]
    path = os.pathsep.join(map(str, [packaged("spice/spice-1.0.jar"), packaged("spice/lib") / "*", *jars]))
    say(f"SPICE is parsing the captions of {len(pairs):,} photos, which can take half an hour for 5,000.")
    with tempfile.TemporaryDirectory() as scratch:
        given, scored = Path(scratch, "in.json"), Path(scratch, "out.json")
        given.write_text(json.dumps(items))
        options = [str(given), "-out", str(scored), "-subset", "-silent"]
        run_java("SPICE", ["-Xmx8G", "-cp", path, "edu.anu.spice.SpiceScorer", *options])
        scores = {item["image_id"]: item["scores"]["All"]["f"] for item in read_json(scored)}
    return np.array([scores[number] or 0 for number in range(len(pairs))], dtype=float)
