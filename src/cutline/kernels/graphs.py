"""CUDA graphs. A small model keeps a GPU waiting for Python, and a captured graph starts all its kernels at once."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

MOST_GRAPHS = 256

Work = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class CudaGraphs:
    """Runs work as it is when its shapes are new, captures it when they come again, and from then on replays it."""

    def __init__(self, device: torch.device) -> None:
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._lock = threading.Lock()
        self._seen: set[Hashable] = set()
        self._buffers: dict[Hashable, Tensor] = {}
        self.captured: dict[Hashable, _Graph] = {}

    def __call__(self, label: Hashable, work: Work, *inputs: Tensor) -> Sequence[Tensor]:
        """`work(*inputs)`. Beside the inputs' shapes, `label` must tell apart all that changes what `work` launches.

        `work` must not wait for the GPU, and other tensors that it uses, such as weights, must stay where they are.
        """
        key = tuple((label, number, tensor.shape, tensor.dtype) for number, tensor in enumerate(inputs))
        with self._lock:
            if key not in self.captured:
                if key not in self._seen or len(self.captured) >= MOST_GRAPHS:
                    self._seen.add(key)
                    return work(*inputs)
                self.captured[key] = self._capture(work, inputs)
            entry = self.captured[key]
            torch._foreach_copy_(entry.inputs, inputs)
            entry.graph.replay()
            # The graphs share their memory, so the next one may overwrite these.
            return [output.clone() for output in entry.outputs]

    def _capture(self, work: Work, inputs: Sequence[Tensor]) -> _Graph:
        buffers = [
            self._buffers.setdefault((number, tensor.shape, tensor.dtype), torch.empty_like(tensor))
            for number, tensor in enumerate(inputs)
        ]
        graph = torch.cuda.CUDAGraph()
        # Not torch.cuda.graph, which would empty the allocator's cache at every capture.
        with torch.cuda.stream(self._stream):
            torch.cuda.current_blas_handle()  # A thread cannot make its first one while it captures.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")  # A loader's thread pins memory.
            try:
                return _Graph(graph, buffers, work(*buffers))
            finally:
                graph.capture_end()
