"""A small convolutional encoder that is trained from nothing."""

from itertools import pairwise

from torch import Tensor, nn

CHANNELS = (3, 32, 64, 128, 256, 512)


class ScratchCNN(nn.Module):
    """Five strided blocks, with the methods of a timm backbone."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        for before, after in pairwise(CHANNELS):
            # Padding the last block at its far edges centres each region on its own cell of the photo.
            last = after == CHANNELS[-1]
            self.blocks.append(
                nn.Sequential(
                    nn.ZeroPad2d((0, 1, 0, 1)) if last else nn.Identity(),
                    nn.Conv2d(before, after, 3, stride=2, padding=0 if last else 1, bias=False),
                    nn.GroupNorm(8, after),
                    nn.ReLU(),
                )
            )

    def forward_features(self, pixels: Tensor) -> Tensor:
        return self.blocks(pixels)

    def forward_head(self, features: Tensor, pre_logits: bool) -> Tensor:
        return features.mean((2, 3))
