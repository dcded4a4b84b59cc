from contextlib import nullcontext
from unittest import mock

import torch

from cutline.kernels.graphs import CudaGraphs


def test_a_graph_is_captured_once_and_replayed_on_copies_of_new_inputs(monkeypatch):
    """CUDA is simulated; torch's private `_foreach_copy_` is not."""
    graph = mock.create_autospec(torch.cuda.CUDAGraph, instance=True)
    for name in ("Stream", "graph_pool_handle", "current_blas_handle"):
        monkeypatch.setattr(torch.cuda, name, mock.create_autospec(getattr(torch.cuda, name)))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    graphs = CudaGraphs(torch.device("cpu"))
    inputs = [[torch.full((2, 3), step / 2), torch.tensor(step)] for step in range(4)]
    outputs = [list(graphs("label", lambda *tensors: tensors, *step)) for step in inputs]
    torch.testing.assert_close(outputs, inputs)
    assert (graph.capture_begin.call_count, graph.replay.call_count) == (1, 3)
