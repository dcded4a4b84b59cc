"""Captions in the making. Search steps and reorders them, and only their decoder knows what they carry."""

from collections.abc import Callable

import torch
from torch import Tensor

from cutline.errors import CutlineError
from cutline.text.tokenizer import Prompt

Memory = list[Tensor]  # Each (images, ...): what is computed once a photo.
State = list[Tensor]  # Each (images * beams, ...): what a caption carries from step to step.
Extend = Callable[[int, Tensor], Tensor]  # From a layer and its new (rows, 1, width) to its whole (rows, steps, width).


class Stepper:
    """The part of a decoder that search needs."""

    attends = True

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        """From (images, regions, channels): the memory, and the first state of one caption an image."""
        raise NotImplementedError

    def step(
        self, tokens: Tensor, memory: Memory, state: State, attend: bool = False
    ) -> tuple[Tensor, State, Tensor | None]:
        """Read tokens (images, beams).

        Returns logits (images, beams, words), the next state and, if `attend` is set, attention
        (images, beams, regions).
        """
        raise NotImplementedError

    def start(self, memory: Memory, state: State, rows: int, steps: int) -> "Beams":
        """One beam an image, which may become as many as `rows` in all and take as many as `steps`."""
        return Beams(self, memory, state)

    def begin(self, features: Tensor, beams: int, steps: int) -> "Beams":
        """`prepare` and `start` together, for as many as `beams` an image."""
        return self.start(*self.prepare(features), len(features) * beams, steps)

    def asking(self, prompt: Prompt) -> "Stepper":
        """The same weights, with another prompt."""
        raise CutlineError("the prompt is fixed in an export. Give a prompt to the original model.")

    def beam_bytes(self, steps: int) -> int:
        """About the most memory that one beam takes, beside its logits."""
        return 25_000 * steps


class Beams:
    def __init__(self, decoder: Stepper, memory: Memory, state: State) -> None:
        self._decoder, self._memory, self._state = decoder, memory, state

    def step(self, tokens: Tensor, attend: bool = False) -> tuple[Tensor, Tensor | None]:
        """The logits and attention of `Stepper.step`."""
        logits, self._state, attention = self._decoder.step(tokens, self._memory, self._state, attend)
        return logits, attention

    def reorder(self, rows: Tensor) -> None:
        """Go on from these beams, given as flat indices into the last step's (images, beams)."""
        self._state = [part.index_select(0, rows) for part in self._state]

    def keep(self, images: Tensor) -> None:
        """Drop the memory of all other images. `reorder` must drop their beams."""
        self._memory = [part[images] for part in self._memory]


class CachingStepper(Stepper):
    """A decoder whose state is its position and each layer's keys and values, (rows, steps, width)."""

    def read(
        self, tokens: Tensor, positions: Tensor, memory: Memory, extend: Extend, attend: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The logits and attention of `step`, for tokens at `positions` (rows,)."""
        raise NotImplementedError

    def step(
        self, tokens: Tensor, memory: Memory, state: State, attend: bool = False
    ) -> tuple[Tensor, State, Tensor | None]:
        """As a function of tensors alone, which ONNX and CUDA graphs record. Search takes `start`'s cache."""
        positions, *pasts = state

        def extend(layer: int, present: Tensor) -> Tensor:
            pasts[layer] = torch.cat([pasts[layer], present], 1)
            return pasts[layer]

        logits, attention = self.read(tokens, positions, memory, extend, attend)
        return logits, [positions + 1, *pasts], attention

    def start(self, memory: Memory, state: State, rows: int, steps: int) -> Beams:
        """A step reads all of the memory, which is several times as quick where that lies in order."""
        return _CachedBeams(self, [part.contiguous() for part in memory], state, rows, steps)


class _CachedBeams(Beams):
    """The cache is allocated once, in two halves, so that reordering is one copy from one into the other."""

    _decoder: CachingStepper

    def __init__(self, decoder: CachingStepper, memory: Memory, state: State, rows: int, steps: int) -> None:
        positions, *pasts = state
        super().__init__(decoder, memory, [positions])
        self._steps, self._layers, self._width, self._length = steps, len(pasts), pasts[0].shape[2], 0
        self._halves = list(pasts[0].new_empty(2, steps * len(pasts) * rows * self._width))
        self._cache = self._next_half(len(positions))

    def _next_half(self, rows: int) -> Tensor:
        self._halves.reverse()
        shape = torch.Size([self._steps, self._layers, rows, self._width])
        return self._halves[0][: shape.numel()].view(shape)

    def step(self, tokens: Tensor, attend: bool = False) -> tuple[Tensor, Tensor | None]:
        positions, self._length = self._state[0] + self._length, self._length + 1
        pasts = self._cache[: self._length].permute(1, 2, 0, 3)

        def extend(layer: int, present: Tensor) -> Tensor:
            past = pasts[layer]
            past[:, -1:] = present
            return past

        return self._decoder.read(tokens, positions, self._memory, extend, attend)

    def reorder(self, rows: Tensor) -> None:
        super().reorder(rows)
        filled, self._cache = self._cache[: self._length], self._next_half(len(rows))
        torch.index_select(filled, 2, rows, out=self._cache[: self._length])
