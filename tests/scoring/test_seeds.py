import numpy as np
import pytest
from scipy import stats

from cutline.scoring import bootstrap, seeds
from cutline.scoring.metrics import Metric

PHOTOS = 60


def runs(rng, count, shared, of_seeds, of_photos, gain=0.0):
    """A system whose scores vary by seed, by photo, and by both at once."""
    own = shared + of_photos * rng.normal(size=PHOTOS) + gain
    return [{"CIDEr": Metric.mean_of(own + of_seeds * rng.normal() + rng.normal(0, 0.4, PHOTOS))} for _ in range(count)]


def share_found(counts, of_seeds, of_photos, gain=0.0, trials=400):
    rng, found = np.random.default_rng(0), 0
    for _ in range(trials):
        shared = rng.normal(size=PHOTOS)
        a, b = (runs(rng, n, shared, of_seeds, of_photos, extra) for n, extra in zip(counts, (0, gain), strict=True))
        found += seeds.compare(a, b)["CIDEr"].p_value < 0.05
    return found / trials


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 200)


@pytest.mark.parametrize(
    ("counts", "of_seeds", "of_photos"), [((3, 3), 0, 0.3), ((3, 3), 0.07, 0.2), ((3, 3), 0.5, 0), ((1, 3), 0.3, 0.2)]
)
def test_equal_systems_are_told_apart_about_one_time_in_twenty(counts, of_seeds, of_photos):
    assert 0.025 <= share_found(counts, of_seeds, of_photos) <= 0.08


def test_photos_alone_would_take_the_luck_of_a_seed_for_a_difference():
    assert share_found((1, 1), 0.3, 0.2, trials=50) > 0.4


def test_a_real_difference_is_found():
    assert share_found((3, 3), 0.05, 0.2, gain=0.4, trials=50) > 0.9


def test_where_only_seeds_vary_it_is_welchs_test():
    a, b = [0.70, 0.72, 0.75], [0.78, 0.76, 0.85, 0.80]
    result = seeds.compare(*([{"CIDEr": Metric.mean_of([x] * 5)} for x in side] for side in (a, b)))["CIDEr"]
    expected = stats.ttest_ind(b, a, equal_var=False)
    assert result.p_value == pytest.approx(expected.pvalue, abs=1e-5)
    assert (result.difference.low, result.difference.high) == pytest.approx(expected.confidence_interval(), abs=1e-5)


def test_identical_runs_do_not_differ():
    same = [{"CIDEr": Metric.mean_of([0.1, 0.9, 0.4])}] * 2
    assert seeds.compare(same, same)["CIDEr"].p_value == 1
