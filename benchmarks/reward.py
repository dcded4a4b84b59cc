"""The self-critical reward, beside pycocoevalcap."""

import numpy as np
from pycocoevalcap.cider.cider import Cider

from benchmarks import shapes
from benchmarks.timing import Race, race
from cutline.scoring.references import References


def reward(photos: int = 16, samples: int = 5) -> Race:
    """One self-critical step's samples. Cutline's references are those of a whole training set, prepared before."""
    rng = np.random.default_rng(0)

    def captions(count: int) -> list[list[str]]:
        return [[f"w{word}" for word in rng.zipf(1.3, rng.integers(8, 15)) % shapes.WORDS] for _ in range(count)]

    references = [captions(shapes.CAPTIONS_PER_PHOTO) for _ in range(6000)]
    rows = np.repeat(rng.choice(len(references), photos, replace=False), samples)
    # Half of each sample comes from a reference, so that n-grams match as often as a trained model's do.
    drawn = [references[row][0][:6] + caption[6:] for row, caption in zip(rows, captions(len(rows)), strict=True)]
    prepared = References(references)
    truths = {number: [*map(" ".join, references[row])] for number, row in enumerate(rows)}
    results = {number: [" ".join(caption)] for number, caption in enumerate(drawn)}
    return race(
        lambda: prepared.cider(drawn, rows),
        lambda: Cider().compute_score(truths, results),
        len(rows),
        "samples/s",
        "pycocoevalcap",
    )
