"""The number of CPUs that a process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # "QUOTA PERIOD", or "max PERIOD" if there is no limit.


def count_available_cpus() -> int:
    """The least of the CPU affinity, the Slurm allocation on this node and the container's CPU quota."""
    # os.process_cpu_count needs Python 3.13.
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):  # Slurm sets the affinity only where a task plugin is configured.
        limits.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    with suppress(OSError, ValueError):
        quota, period = map(int, CGROUP_QUOTA.read_text().split())
        limits.append(math.ceil(quota / period))
    return max(1, min(limits))
