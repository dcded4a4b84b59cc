"""A finished decoder, in the form that searches fastest on its device."""

import torch
from torch import Tensor

from cutline.kernels.graphs import CudaGraphs
from cutline.kernels.linear import freeze
from cutline.kernels.machine import Machine
from cutline.models.beams import Beams, Memory, State, Stepper
from cutline.models.decoders.base import Decoder

MOST_ROWS = 16  # Each recording holds two copies of the state, and a larger batch hides Python's time anyway.


class GraphedDecoder(Stepper):
    """A decoder whose steps a GPU replays, for a few photos at a time."""

    def __init__(self, decoder: Decoder, device: torch.device) -> None:
        self.decoder, self.replay = decoder, CudaGraphs(device)

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        return self.decoder.prepare(features)

    def start(self, memory: Memory, state: State, rows: int, steps: int) -> Beams:
        return Beams(self, memory, state) if rows <= MOST_ROWS else self.decoder.start(memory, state, rows, steps)

    def beam_bytes(self, steps: int) -> int:
        return self.decoder.beam_bytes(steps)

    def step(
        self, tokens: Tensor, memory: Memory, state: State, attend: bool = False
    ) -> tuple[Tensor, State, Tensor | None]:
        def work(tokens: Tensor, *carried: Tensor) -> list[Tensor]:
            parts = list(carried[: len(memory)]), list(carried[len(memory) :])
            logits, next_state, attention = self.decoder.step(tokens, *parts, attend)
            return [logits, *next_state, *([] if attention is None else [attention])]

        with torch.inference_mode():
            logits, *rest = self.replay(attend, work, tokens, *memory, *state)
        return logits, rest[: len(state)], rest[-1] if len(rest) > len(state) else None


def fastest(decoder: Decoder, machine: Machine, fast: bool = False) -> Stepper:
    """Moves the decoder to the machine's device. Its weights must not change or move afterwards."""
    freeze(decoder.to(machine.device, decoder.search_dtype(machine, fast)).eval().parameters(), halved=fast)
    return GraphedDecoder(decoder, machine.device) if machine.uses_graphs and decoder.replayable else decoder
