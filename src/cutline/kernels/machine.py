"""The device, precision and fellow processes that a run has."""

import atexit
import ctypes
import os
import platform
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from cutline.cpus import count_available_cpus
from cutline.errors import CutlineError
from cutline.kernels.cuda import require_working, warn_of_unused_gpu, why_no_gpu
from cutline.kernels.linear import ONEDNN
from cutline.runtime import Runtime

DTYPES = {"float32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
RANK_VARIABLES = ("WORLD_SIZE", "RANK", "LOCAL_RANK")  # torchrun sets all three. A scheduler may set only some.
# The other ranks wait while rank 0 downloads weights or copies a feature store, which can exceed NCCL's default of ten
# minutes. torchrun still ends the run at once if a rank exits.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


class Machine:
    """What `runtime` comes to here. With `join`, a process that torchrun started meets the others."""

    def __init__(self, runtime: Runtime, join: bool = False) -> None:
        self.runtime = runtime
        # Unlike is_available, the count includes a GPU whose driver is too old.
        gpus = 0 if runtime.device in ("cpu", "mps") else torch.cuda.device_count()
        self.gpu = gpus > 0
        if runtime.device == "cuda" and not self.gpu:
            raise CutlineError(f"the device is set to cuda, but {why_no_gpu()} Or set it to auto or cpu.")
        if runtime.device == "mps" and join:
            raise CutlineError("mps is for `cutline caption` and `cutline serve`. Set runtime.device to auto or cpu.")
        if runtime.device == "mps" and not torch.backends.mps.is_available():
            raise CutlineError("the device is set to mps, but torch finds no Apple GPU here. Set it to auto or cpu.")
        if runtime.device == "auto" and not self.gpu:
            warn_of_unused_gpu()
        if runtime.precision == "fp16" and not self.gpu:
            raise CutlineError("the precision fp16 needs a GPU. Set it to auto, bf16 or float32.")
        join = join and all(name in os.environ for name in RANK_VARIABLES)
        other = "mps" if runtime.device == "mps" else "cpu"
        self.device = torch.device(f"cuda:{os.environ['LOCAL_RANK'] if join else 0}" if self.gpu else other)
        for index in [self.device.index] if join and gpus else range(min(gpus, runtime.processes)):
            require_working(torch.device("cuda", index))
        self.precision = self._fastest_precision() if runtime.precision == "auto" else runtime.precision
        self.dtype = DTYPES[self.precision]
        if self.gpu and self.precision == "float32":
            torch.backends.cudnn.allow_tf32 = False  # cuDNN would round a convolution's inputs to 10 bits.
        if join and not distributed.is_initialized():
            if self.gpu:
                torch.cuda.set_device(self.device)
            distributed.init_process_group("nccl" if self.gpu else "gloo", timeout=COLLECTIVE_TIMEOUT)
            atexit.register(distributed.destroy_process_group)
        self.rank, self.size = (distributed.get_rank(), distributed.get_world_size()) if join else (0, 1)
        self.main = self.rank == 0
        self.uses_graphs = self.gpu and self.size == 1 and runtime.cuda_graphs
        # On a CPU the model already uses every core.
        spare_cores = min(16, count_available_cpus() // runtime.processes - 1) if self.gpu else 0
        self.workers = max(0, spare_cores) if runtime.workers is None else runtime.workers

    def _fastest_precision(self) -> str:
        if self.gpu:
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return "bf16" if torch.cpu._is_avx512_bf16_supported() else "float32"

    @property
    def supports_int8(self) -> bool:
        """Whether the device runs `Int8Linear`, which needs oneDNN on an x86 CPU."""
        return ONEDNN and self.device.type == "cpu"

    @property
    def encoder_batch(self) -> int:
        """Photos to encode at once. A CPU is fastest while the activations fit its cache."""
        return min(128 if self.gpu else 8, self.runtime.micro_batch or 128)

    @property
    def search_batch(self) -> int:
        return min(512 if self.gpu else 64, self.runtime.micro_batch or 512)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "float32")

    def gather[T](self, value: T) -> list[T]:
        """Every process's `value`, in the order of their ranks."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of large tensors, which it would otherwise unmap and fault in at every layer.

    This changes the whole process, so Cutline's own commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # From malloc.h.
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 1 << 30)
