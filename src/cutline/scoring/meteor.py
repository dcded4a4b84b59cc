"""METEOR 1.5 (Denkowski and Lavie, 2014). Its own jar aligns the captions; the statistics are combined here."""

from collections.abc import Sequence

import numpy as np

from cutline.errors import CutlineError
from cutline.scoring.java import packaged, run_java
from cutline.scoring.ngrams import Tokens

# The jar's parameters for English, and the weights of exact, stem, synonym and paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
STATISTICS = 23


def meteor_statistics(pairs: Sequence[tuple[Tokens, Sequence[Tokens]]]) -> np.ndarray:
    """(pairs, 23) for each caption and its references, from one start of Java."""
    lines = [" ||| ".join(["SCORE", *map(" ".join, references), " ".join(caption)]) for caption, references in pairs]
    distinct = list(dict.fromkeys(lines))
    arguments = ["-Xmx2G", "-XX:+UseSerialGC", "-jar", str(packaged("meteor/meteor-1.5.jar"))]
    output = run_java("METEOR", [*arguments, "-", "-", "-stdio", "-l", "en", "-norm"], "\n".join(distinct) + "\n")
    rows = [row for line in output.splitlines() if len(row := line.split()) == STATISTICS and row[0][0].isdigit()]
    if len(rows) != len(distinct):
        raise CutlineError(f"METEOR's Java answered for {len(rows)} of {len(distinct)} captions: {output[-200:]!r}")
    answers = dict(zip(distinct, rows, strict=True))
    statistics = np.array([answers[line] for line in lines], dtype=float)
    # A caption that matches a reference whole and in order counts no chunk.
    statistics[(statistics[:, 21:23] == statistics[:, :2]).all(1) & (statistics[:, 20] == 1), 20] = 0
    return statistics


def meteor(totals: np.ndarray) -> np.ndarray:
    """METEOR from summed statistics (..., 23). Columns come in pairs: the caption's, then the reference's."""
    words, function_words, chunks, matched = totals[..., :2], totals[..., 2:4], totals[..., 20], totals[..., 21:23]
    by_kind = totals[..., 4:20].reshape(*totals.shape[:-1], 4, 2, 2)  # Kind of match, content or function word, side.
    weighted = np.einsum("...kcs,k,c->...s", by_kind, MATCH_WEIGHTS, [DELTA, 1 - DELTA])
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = weighted / (DELTA * (words - function_words) + (1 - DELTA) * function_words)
        mean = 1 / ((1 - ALPHA) / shares[..., 0] + ALPHA / shares[..., 1])
        return np.nan_to_num(mean * (1 - GAMMA * (chunks / matched.mean(-1)) ** BETA))
