"""Several decoders as one, whose probability of a word is the mean of theirs. `cutline ensemble` makes it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.kernels.machine import Machine
from cutline.models.beams import Beams, Memory, State
from cutline.models.decoders.base import Decoder, Shapes, build_decoder
from cutline.models.packing import Packed
from cutline.settings import Count, Settings, Size
from cutline.text.tokenizer import Prompt


class Member(Settings):
    """A decoder, and the corner of the ensemble's features that holds its own encoder's."""

    decoder: str
    settings: dict[str, Any]
    regions: Size
    first_channel: Count
    channels: Size


class EnsembleSettings(Settings):
    members: Annotated[list[Member], Field(min_length=2)]


class Ensemble(Decoder):
    settings_type = EnsembleSettings

    def __init__(self, settings: EnsembleSettings, shapes: Shapes) -> None:
        super().__init__(settings, shapes)
        self.members = [
            build_decoder(m.decoder, m.settings, replace(shapes, regions=m.regions, channels=m.channels))
            for m in settings.members
        ]
        self.stack = nn.ModuleList(self.members)
        self.attends = any(member.attends for member in self.members)
        self.backbone = self.members[0].backbone  # type: ignore[misc]
        self._stretches = [_stretch(member.regions, shapes.regions) for member in settings.members]
        self._sizes: list[tuple[int, int]] = []  # How many tensors each member's memory and state have.

    @contextmanager
    def learning(self, machine: Machine) -> Iterator[None]:
        with ExitStack() as stack:
            for member in self.members:
                stack.enter_context(member.learning(machine))
            yield

    def search_dtype(self, machine: Machine, fast: bool = False) -> torch.dtype:
        return max((member.search_dtype(machine, fast) for member in self.members), key=lambda dtype: dtype.itemsize)

    def asking(self, prompt: Prompt) -> Self:
        other = copy(self)
        other.members = [member.asking(prompt) for member in self.members]  # type: ignore[misc]
        return other

    def beam_bytes(self, steps: int) -> int:
        return sum(member.beam_bytes(steps) + 8 * self.shapes.words for member in self.members)

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        prepared = []
        for member, place in zip(self.members, self.settings.members, strict=True):
            own = features[:, : place.regions, place.first_channel : place.first_channel + place.channels]
            # Grad-CAM would lay the gradient of a coarser grid on the wrong regions.
            prepared.append(member.prepare(own if _side(place.regions) == _side(self.shapes.regions) else own.detach()))
        self._sizes[:] = [(len(memory), len(state)) for memory, state in prepared]
        return [part for memory, _ in prepared for part in memory], [part for _, state in prepared for part in state]

    def _shares(self, memory: Memory, state: State) -> Iterator[tuple[Decoder, Memory, State]]:
        memories, states = iter(memory), iter(state)
        for member, (in_memory, in_state) in zip(self.members, self._sizes, strict=True):
            yield member, [*islice(memories, in_memory)], [*islice(states, in_state)]

    def forward(self, captions: Packed, memory: Memory, state: State) -> tuple[Tensor, Tensor | None]:
        results = [member(captions, *carried) for member, *carried in self._shares(memory, state)]
        penalties = [penalty for _, penalty in results if penalty is not None]
        return _mean([logits for logits, _ in results]), torch.stack(penalties).sum() if penalties else None

    def step(
        self, tokens: Tensor, memory: Memory, state: State, attend: bool = False
    ) -> tuple[Tensor, State, Tensor | None]:
        results = [member.step(tokens, seen, own, attend) for member, seen, own in self._shares(memory, state)]
        logits, attention = self.combine([(logits, attention) for logits, _, attention in results])
        return logits, [part for _, own, _ in results for part in own], attention

    def start(self, memory: Memory, state: State, rows: int, steps: int) -> Beams:
        return _AllBeams(self, [m.start(seen, own, rows, steps) for m, seen, own in self._shares(memory, state)])

    def combine(self, steps: Sequence[tuple[Tensor, Tensor | None]]) -> tuple[Tensor, Tensor | None]:
        """From each member's logits and attention to the ensemble's."""
        maps = [
            attention.float() @ stretch.to(attention.device)
            for (_, attention), stretch in zip(steps, self._stretches, strict=True)
            if attention is not None
        ]
        return _mean([logits for logits, _ in steps]), torch.stack(maps).mean(0) if maps else None


class _AllBeams(Beams):
    def __init__(self, ensemble: Ensemble, beams: list[Beams]) -> None:
        self._ensemble, self._beams = ensemble, beams

    def step(self, tokens: Tensor, attend: bool = False) -> tuple[Tensor, Tensor | None]:
        return self._ensemble.combine([beams.step(tokens, attend) for beams in self._beams])

    def reorder(self, rows: Tensor) -> None:
        for beams in self._beams:
            beams.reorder(rows)

    def keep(self, images: Tensor) -> None:
        for beams in self._beams:
            beams.keep(images)


def _mean(logits: Sequence[Tensor]) -> Tensor:
    """The log of the mean probability."""
    return torch.stack([part.float().log_softmax(-1) for part in logits]).logsumexp(0) - math.log(len(logits))


def _side(regions: int) -> int:
    return math.isqrt(regions)  # A pooled vector is one region more than the square.


def _stretch(regions: int, to: int) -> Tensor:
    """(regions, to): how a region's attention is spread over the ensemble's grid, which is no coarser."""
    side, finer = _side(regions), _side(to)
    cells = F.interpolate(torch.eye(side**2).view(-1, 1, side, side), finer, mode="area").flatten(1)
    pooled = torch.ones(regions - side**2, to - finer**2)
    return torch.block_diag(cells / cells.sum(1, keepdim=True), pooled)
