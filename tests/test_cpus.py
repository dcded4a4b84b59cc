import os

import pytest

from cutline import cpus


@pytest.mark.parametrize(
    ("affinity", "slurm_cpus", "quota", "expected"),
    [
        (8, None, None, 8),
        (None, None, None, 128),
        (128, "4", "max 100000", 4),
        (2, "4", None, 2),
        (128, "", "250000 100000", 3),
    ],
)
def test_the_tightest_limit_applies(monkeypatch, tmp_path, affinity, slurm_cpus, quota, expected):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(affinity)), raising=False)
    monkeypatch.setattr(cpus, "CGROUP_QUOTA", tmp_path / "cpu.max")
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    if affinity is None:
        monkeypatch.delattr(os, "sched_getaffinity")
    if slurm_cpus is not None:
        monkeypatch.setenv("SLURM_CPUS_ON_NODE", slurm_cpus)
    if quota is not None:
        cpus.CGROUP_QUOTA.write_text(quota)
    assert cpus.count_available_cpus() == expected
