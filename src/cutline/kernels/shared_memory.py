"""Sending tensors between processes without /dev/shm, of which Docker gives 64 MB.

On Linux they travel in anonymous files (memfd_create(2)), which only the machine's memory limits.
"""

import ctypes
import io
import mmap
import os
import pickle
import sys
from dataclasses import dataclass
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch

SMALL = 1 << 16  # Bytes that cross the pipe sooner than a file's descriptor would.


def sendable(item: object) -> object:
    """Something that comes out of a multiprocessing queue as `item`."""
    if sys.platform != "linux":
        return item
    _Pickler(file := io.BytesIO()).dump(item)
    return _Pickled(file.getvalue())


@dataclass(frozen=True)
class _Pickled:
    content: bytes

    def __reduce__(self) -> tuple:
        return pickle.loads, (self.content,)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, torch.Tensor):
            return NotImplemented
        array = value.contiguous().numpy()
        if array.nbytes <= SMALL:
            return torch.from_numpy, (array,)
        # A Python that was built against an old glibc, as conda's is, lacks os.memfd_create.
        if (descriptor := ctypes.CDLL(None, use_errno=True).memfd_create(b"cutline-batch", 0)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with open(descriptor, "wb") as file:
            file.write(array.data)
            return _received, (reduction.DupFd(descriptor), array.dtype, array.shape)


def _received(handle: Any, dtype: np.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    with open(handle.detach(), "rb+") as file:
        return torch.from_numpy(np.frombuffer(mmap.mmap(file.fileno(), 0), dtype).reshape(shape))
