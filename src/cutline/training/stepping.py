"""One update of the weights: precision, accumulation, several processes, clipping and the optimiser."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import DistributedDataParallelKwargs
from torch import Tensor

from cutline.kernels.graphs import CudaGraphs
from cutline.kernels.machine import Machine
from cutline.training.batches import Batch
from cutline.training.objectives import Likelihood, Objective
from cutline.training.settings import LoopSettings

Weights = dict[str, Tensor]


class Stepping:
    """An objective and its optimiser, under Accelerate."""

    def __init__(
        self, objective: Objective, settings: LoopSettings, machine: Machine, encoder_rate: float | None = None
    ) -> None:
        self.settings, self.machine = settings, machine
        AcceleratorState._reset_state(reset_partial_state=True)  # It would keep an earlier phase's precision.
        self.accelerator = Accelerator(
            cpu=not machine.gpu,
            mixed_precision="no" if machine.precision == "float32" else machine.precision,
            kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False, find_unused_parameters=True)],
        )
        objective.to(machine.device)
        self.weights: Weights = {name: w for name, w in objective.named_parameters() if w.requires_grad}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, weight in self.weights.items():
            rate = (name.startswith("encoder.") and encoder_rate) or settings.learning_rate
            groups.setdefault((rate, settings.weight_decay * (weight.ndim > 1)), []).append(weight)
        self.rates = [rate for rate, _ in groups]
        optimizer = torch.optim.AdamW(
            [{"params": weights, "weight_decay": decay} for (_, decay), weights in groups.items()],
            betas=settings.betas,
            fused=True,
        )
        self.model, self.optimizer = self.accelerator.prepare(objective, optimizer)
        self.scaler: torch.amp.GradScaler | None = self.accelerator.scaler  # In fp16 only.
        self.graphs = CudaGraphs(machine.device) if machine.uses_graphs and objective.replayable else None
        self._pads = objective.decoder.replayable and isinstance(objective, Likelihood)
        self._figure_names: list[str] = []

    def step(self, batches: Iterator[Batch], rate_scale: float) -> dict[str, Tensor]:
        """Take one step's micro-batches and update the weights. Returns this process's part of the figures."""
        sums: dict[str, Tensor] = {}
        for batch in batches:
            batch = batch.to(self.machine.device)
            if self._pads:  # A CPU builds kernels for each new shape, and a GPU captures a graph.
                batch = replace(batch, captions=batch.captions.padded(128 if self.machine.gpu else 32))
            figures = self._add_gradients_by_graph(batch, self.graphs) if self.graphs else self._add_gradients(batch)
            for name, value in figures.items():
                sums[name] = sums.get(name, 0) + (0 * value if batch.filler else value)
            if batch.ends_step:
                break
        if self.settings.clip:
            self.accelerator.clip_grad_norm_(list(self.weights.values()), self.settings.clip)
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_scale
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=not self.graphs)  # A graph adds to the gradients where they lie.
        return sums

    def _add_gradients(self, batch: Batch) -> dict[str, Tensor]:
        with nullcontext() if batch.ends_step else self.accelerator.no_sync(self.model):
            loss, figures = self.model(batch)
            # Processes average their gradients, while their losses are parts of one sum.
            self.accelerator.backward(loss * (0 if batch.filler else self.machine.size))
        return figures | {"objective": loss.detach()}

    def _add_gradients_by_graph(self, batch: Batch, graphs: CudaGraphs) -> dict[str, Tensor]:
        """The same, with all that differs between batches of one shape in tensors."""
        captions = batch.captions

        def work(images: Tensor, table: Tensor, total_tokens: Any, total_captions: Any) -> list[Tensor]:
            totals = {"total_tokens": total_tokens, "total_captions": total_captions}
            figures = self._add_gradients(
                replace(batch, images=images, captions=replace(captions, table=table), **totals)
            )
            self._figure_names = list(figures)
            return list(figures.values())

        totals = (captions.table.new_full((), total) for total in (batch.total_tokens, batch.total_captions))
        values = graphs((captions.most_tokens, captions.most_captions), work, batch.images, captions.table, *totals)
        return dict(zip(self._figure_names, values, strict=True))
