"""Confidence intervals and a paired test, by resampling the photos (Koehn, 2004)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cutline.scoring.metrics import Metric
from cutline.scoring.names import ORDER

RESAMPLES = 2000
MIN_DIFFERENCE = 0.0005  # A smaller one is printed as 0.000.


@dataclass(frozen=True)
class Estimate:
    """A score with its 95% percentile interval."""

    score: float
    low: float
    high: float

    @classmethod
    def of(cls, score: float, resampled: np.ndarray) -> "Estimate":
        return cls(*(round(float(value), 6) for value in (score, *np.percentile(resampled, [2.5, 97.5]))))

    def __format__(self, sign: str) -> str:
        return f"{self.score:{sign}z.3f} [{self.low:{sign}z.3f}, {self.high:{sign}z.3f}]"


@dataclass(frozen=True)
class Comparison:
    a: Estimate
    b: Estimate
    difference: Estimate  # B less A.
    p_value: float

    @classmethod
    def from_test(cls, a: Estimate, b: Estimate, difference: Estimate, p_value: float) -> "Comparison":
        """A difference below `MIN_DIFFERENCE` is a tie, with a p-value of 1.

        Without a matching n-gram, BLEU is a function of its smoothing constants, whose differences pass any test.
        """
        return cls(a, b, difference, round(p_value, 6) if abs(difference.score) >= MIN_DIFFERENCE else 1.0)


def resample(metrics: Mapping[str, Metric]) -> dict[str, np.ndarray]:
    """Each metric on the same seeded resamples, which every system with as many photos also gets."""
    names = [name for name in ORDER if name in metrics]
    photos, rng = len(metrics[names[0]].statistics), np.random.default_rng(0)
    scores: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for _ in range(RESAMPLES // 100):
        counts = np.array(
            [np.bincount(row, minlength=photos) for row in rng.integers(photos, size=(100, photos))], float
        )
        for name in names:
            scores[name].append(metrics[name].formula(counts @ metrics[name].statistics))
    return {name: np.concatenate(parts) for name, parts in scores.items()}


def intervals(metrics: Mapping[str, Metric]) -> dict[str, Estimate]:
    return {name: Estimate.of(metrics[name].value, scores) for name, scores in resample(metrics).items()}


def compare(a: Mapping[str, Metric], b: Mapping[str, Metric]) -> dict[str, Comparison]:
    """The two-sided p-value is how often the resampled difference strays from the seen one by as much as that is."""
    resampled_b, comparisons = resample(b), {}
    for name, scores in resample(a).items():
        seen, differences = b[name].value - a[name].value, resampled_b[name] - scores
        comparisons[name] = Comparison.from_test(
            Estimate.of(a[name].value, scores),
            Estimate.of(b[name].value, resampled_b[name]),
            Estimate.of(seen, differences),
            (1 + int((abs(differences - seen) >= abs(seen)).sum())) / (1 + RESAMPLES),
        )
    return comparisons
