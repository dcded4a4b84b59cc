"""The captions of a batch of photos, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cutline.text.tokenizer import Specials


@dataclass(frozen=True)
class Packed:
    """Tokens lie step by step, longest caption first, as in torch's PackedSequence.

    Every index is worked out on the host, so that a GPU never has to report a shape.
    """

    table: Tensor  # (6, tokens): the rows are the properties below, which reach the device in one copy.
    live: list[int]  # How many captions reach each step.
    images: int
    most_tokens: int  # Of any one image, rounded up.
    most_captions: int  # Of any one image.
    spare_slot: int | None  # One that no token has.
    pad: int

    @property
    def inputs(self) -> Tensor:
        return self.table[0]

    @property
    def targets(self) -> Tensor:
        return self.table[1]

    @property
    def positions(self) -> Tensor:
        return self.table[2]

    @property
    def caption(self) -> Tensor:
        """Each token's caption, as a flat index into (images, most_captions)."""
        return self.table[3]

    @property
    def slot(self) -> Tensor:
        """Each token's flat index into (images, most_tokens), where an image's captions lie end to end."""
        return self.table[4]

    @property
    def image(self) -> Tensor:
        return self.table[5]

    def mask(self, dtype: torch.dtype) -> Tensor:
        """(images, 1, most_tokens, most_tokens), to add to attention: a token sees back to its own caption's start.

        Padding, at position 0, sees itself.
        """
        positions = spread(self.positions, self.slot, self.images, self.most_tokens)
        slots = torch.arange(self.most_tokens, device=positions.device)
        distance = slots[:, None] - slots
        hidden = (distance < 0) | (distance > positions[:, None, :, None])
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)

    def padded(self, multiple: int) -> "Packed":
        """With a round number of tokens, so that shapes recur. Those that are added have the target `pad`."""
        if self.spare_slot is None:
            return self
        table = F.pad(self.table, (0, -self.table.shape[1] % multiple), value=self.pad)
        table[4, self.table.shape[1] :] = self.spare_slot
        return replace(self, table=table)

    def to(self, device: torch.device) -> "Packed":
        return replace(self, table=self.table.to(device, non_blocking=True))

    def pin_memory(self) -> "Packed":
        return replace(self, table=self.table.pin_memory())


def pack(captions: Sequence[Sequence[Sequence[int] | np.ndarray]], specials: Specials) -> Packed:
    """Pack each image's captions, given as their target tokens."""
    flat = [caption for group in captions for caption in group]
    lengths, counts = np.array([len(c) for c in flat]), np.array([len(group) for group in captions])
    targets = np.concatenate(flat).astype(np.int64)
    caption = np.repeat(np.arange(len(flat)), lengths)
    positions = _ranks(lengths)
    inputs = np.where(positions == 0, specials.start, np.roll(targets, 1))
    image = np.repeat(np.arange(len(captions)), counts)[caption]
    tokens = np.bincount(image)
    most_tokens = -(-int(tokens.max()) // 8) * 8  # Kernels are built for each shape, and this makes shapes recur.
    table = np.stack(
        [
            inputs,
            targets,
            positions,
            image * counts.max() + _ranks(counts)[caption],
            image * most_tokens + _ranks(tokens),
            image,
        ]
    )
    table = np.ascontiguousarray(table[:, np.lexsort((caption, -lengths[caption], positions))])
    live = np.bincount(positions).tolist()
    spare_slot = (int(tokens.argmin()) + 1) * most_tokens - 1 if tokens.min() < most_tokens else None
    return Packed(
        torch.from_numpy(table), live, len(captions), most_tokens, int(counts.max()), spare_slot, specials.pad
    )


def spread(values: Tensor, index: Tensor, images: int, slots: int) -> Tensor:
    """Packed (n, ...) to (images, slots, ...), with zeros where `index` puts nothing."""
    padded = values.new_zeros(images * slots, *values.shape[1:])
    return padded.index_copy_(0, index, values).unflatten(0, (images, slots))


def _ranks(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2... within each of consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
