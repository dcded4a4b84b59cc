"""Two systems on the same photos, each with one run or several, and what can be said of their difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.scoring import seeds
from cutline.scoring.bootstrap import RESAMPLES, Comparison
from cutline.scoring.metrics import System
from cutline.scoring.names import LOWER_IS_BETTER

LEVEL = 0.05
RECOMMENDED_RUNS = 3  # Two runs estimate the seed variance with one degree of freedom.


@dataclass(frozen=True)
class Duel:
    names: tuple[str, str]
    systems: tuple[Sequence[System], Sequence[System]]  # The runs of each.
    ciders: np.ndarray  # (2, photos), as the mean of each one's runs.
    comparisons: dict[str, Comparison]

    @classmethod
    def of(cls, names: tuple[str, str], runs: Sequence[System], results: seeds.Runs, in_a: int) -> "Duel":
        """The first `in_a` runs are A's, and the rest B's."""
        sides = results[:in_a], results[in_a:]
        ciders = np.array([np.mean([result["CIDEr"].by_photo for result in side], 0) for side in sides])
        return cls(names, (runs[:in_a], runs[in_a:]), ciders, seeds.compare(*sides))

    @property
    def changes(self) -> np.ndarray:
        """B's mean CIDEr less A's, by image. Rounded, since the means of equal scores can differ in the last bit."""
        return (self.ciders[1] - self.ciders[0]).round(4)

    def winner(self, metric: str) -> int | None:
        """0 for A and 1 for B, where the difference is significant."""
        comparison = self.comparisons[metric]
        return (
            int((comparison.difference.score > 0) != (metric in LOWER_IS_BETTER))
            if comparison.p_value < LEVEL
            else None
        )

    @property
    def verdict(self) -> str:
        """By CIDEr alone: among many metrics, one would often pass by chance."""
        cider, winner = self.comparisons["CIDEr"], self.winner("CIDEr")
        p = "p < 0.001" if cider.p_value < 0.001 else f"p = {cider.p_value:.3f}"
        gap = abs(cider.difference.score)
        if winner is None:
            return f"The difference in CIDEr between {' and '.join(self.names)}, {gap:.3f}, could be chance ({p})."
        return f"{self.names[winner]} has a higher CIDEr than {self.names[1 - winner]}, by {gap:.3f} ({p})."

    @property
    def method(self) -> str:
        a, b = map(len, self.systems)
        start = f"{len(self.changes):,} images; 95% intervals and a paired test"
        if a == b == 1:
            return f"{start} from {RESAMPLES:,} resamples. With one run each, the spread over seeds is not counted."
        sentences = [f"{start} over images and seeds, from {a} and {b} runs."]
        if 1 in (a, b):
            sentences.append("The test takes the system with one run to vary as the other does.")
        if RECOMMENDED_RUNS - 1 in (a, b):
            sentences.append(
                "Two runs say little about seed variance: run a third to narrow the differences' intervals."
            )
        return " ".join(sentences)

    def movers(self, count: int) -> dict[str, list[dict[str, Any]]]:
        """The images on which B's mean CIDEr gained and lost most. `a` and `b` have a line for each run's caption."""
        changes = self.changes

        def describe_image(row: int) -> dict[str, Any]:
            a, b = ("\n".join(" ".join(run.captions[row].split()) for run in runs) for runs in self.systems)
            return {"image_id": self.systems[0][0].ids[row], "CIDEr": float(changes[row]), "a": a, "b": b}

        return {
            title: [
                describe_image(row)
                for row in np.argsort(-sign * changes, kind="stable")[:count]
                if sign * changes[row] > 0
            ]
            for title, sign in (("gained", 1), ("lost", -1))
        }
