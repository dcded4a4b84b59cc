import multiprocessing
import os
import sys
from pathlib import Path

import pytest
import torch
from helpers import cpu
from torch.utils.data import DataLoader

from cutline.features.loading import prefetch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/shm")
DOCKER_SHM = 64 << 20
SIZES = [DOCKER_SHM // 8 + number for number in range(3)]  # Of float32 batches, each half of it.


def bytes_in_dev_shm():
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if "/dev/shm/" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in (line.split()[0].split("-") for line in lines))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_batches_that_would_fill_dockers_dev_shm_take_none_of_it(method):
    before, used = multiprocessing.get_start_method(), bytes_in_dev_shm()
    multiprocessing.set_start_method(method, force=True)
    try:
        batches = list(prefetch(torch.ones, SIZES, cpu(workers=1)))
    finally:
        multiprocessing.set_start_method(before, force=True)
    assert bytes_in_dev_shm() - used < DOCKER_SHM / 100
    assert all(torch.equal(batch, torch.ones(size)) for batch, size in zip(batches, SIZES, strict=True))


def test_workers_go_on_where_dev_shm_is_full(monkeypatch):
    def full(*arguments, **options):
        raise RuntimeError("unable to allocate shared memory(shm): No space left on device (28)")

    for name in ("_share_fd_cpu_", "_new_shared"):
        monkeypatch.setattr(torch.UntypedStorage, name, full)
    with pytest.raises(RuntimeError, match="No space left"):
        list(DataLoader(torch.ones(2, 9), num_workers=1))
    assert [len(batch) for batch in prefetch(torch.ones, SIZES, cpu(workers=2))] == SIZES


def varied(seed):
    numbers = torch.randint(256, (300, 400), generator=torch.Generator().manual_seed(seed))
    return [numbers.byte(), numbers.half().T, numbers[:, ::2], numbers[:3], numbers[:0], numbers[0, 0]]


def test_tensors_of_any_size_type_and_layout_arrive_as_they_left():
    torch.testing.assert_close(
        list(prefetch(varied, range(4), cpu(workers=2))), [*map(varied, range(4))], rtol=0, atol=0
    )


def test_a_batch_that_is_dropped_keeps_no_file_open():
    counts = [len(os.listdir("/proc/self/fd")) for _ in prefetch(varied, range(40), cpu(workers=1))]
    assert max(counts[5:]) <= counts[4]
