"""Comparing two systems that were each trained with several seeds and scored on the same photos.

A run's score has three sources of noise: its seed, the photos, and how the two interact. Resampling the photos
measures the last two, and the spread of the runs the first and the last. Their sum, with the interaction counted once,
is the variance of a difference. The test is Student's, with the degrees of freedom of Satterthwaite (1946).

Each system's own interval is a percentile bootstrap over its runs and the images. Unlike Student's, which has one
degree of freedom with two runs, it stays within the metric's range.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cutline.scoring import bootstrap
from cutline.scoring.bootstrap import Comparison, Estimate
from cutline.scoring.metrics import Metric
from cutline.scoring.names import MAX_SCORES

Runs = Sequence[Mapping[str, Metric]]


@dataclass(frozen=True)
class _Group:
    """One metric of one system's runs."""

    scores: np.ndarray  # (runs,)
    resampled: np.ndarray  # (runs, resamples)

    @property
    def spread(self) -> float:
        return float(self.scores.var(ddof=1))

    @property
    def interaction(self) -> float:
        """The part of `spread` that the photos alone would cause."""
        return float((self.resampled - self.scores[:, None]).var(0, ddof=1).mean())

    def estimate_mean(self) -> Estimate:
        """The mean over the runs, which are drawn with replacement for each resample of the images."""
        run_indices = np.random.default_rng(0).integers(len(self.scores), size=self.resampled.shape)
        return Estimate.of(float(self.scores.mean()), np.take_along_axis(self.resampled, run_indices, 0).mean(0))


def compare(a: Runs, b: Runs) -> dict[str, Comparison]:
    """A system with one run is taken to vary as the other does. If both have one, only the photos count."""
    if len(a) == len(b) == 1:
        return bootstrap.compare(a[0], b[0])
    photos, comparisons = len(a[0]["CIDEr"].statistics), {}
    resampled = [[bootstrap.resample(run) for run in runs] for runs in (a, b)]
    for name in resampled[0][0]:
        first, second = (
            _Group(np.array([run[name].value for run in runs]), np.array([run[name] for run in drawn]))
            for runs, drawn in zip((a, b), resampled, strict=True)
        )
        difference, p_value = _test_difference(first, second, photos, MAX_SCORES[name])
        comparisons[name] = Comparison.from_test(first.estimate_mean(), second.estimate_mean(), difference, p_value)
    return comparisons


def _test_difference(a: _Group, b: _Group, image_count: int, max_score: float) -> tuple[Estimate, float]:
    """B's mean less A's, with an interval cut to ±`max_score`, and the two-sided p-value that it is 0."""
    from scipy.special import stdtr, stdtrit

    value = float(b.scores.mean() - a.scores.mean())
    # Each side's source of seed variance, and its run count.
    noises = [(group if len(group.scores) > 1 else other, len(group.scores)) for group, other in ((a, b), (b, a))]
    resampled = b.resampled.mean(0) - a.resampled.mean(0)
    of_images = max(0.0, float(resampled.var()) - sum(noise.interaction / runs for noise, runs in noises))
    of_seeds = [(noise.spread / runs, len(noise.scores) - 1) for noise, runs in noises]
    if noises[0][0] is noises[1][0]:  # A spread that stands in for another is still one estimate.
        of_seeds = [(sum(part for part, _ in of_seeds), of_seeds[0][1])]
    parts = [*of_seeds, (of_images, image_count - 1)]  # Variances, with their degrees of freedom.
    if (variance := sum(part for part, _ in parts)) < 1e-20:
        return Estimate(*[round(value, 6)] * 3), float(value == 0)
    freedom = variance**2 / sum(part**2 / count for part, count in parts)
    half_width = float(stdtrit(freedom, 0.975)) * variance**0.5
    low, high = max(value - half_width, -max_score), min(value + half_width, max_score)
    p_value = float(2 * stdtr(freedom, -abs(value) / variance**0.5))
    return Estimate(round(value, 6), round(low, 6), round(high, 6)), p_value
