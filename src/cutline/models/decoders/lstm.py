"""An LSTM that sees the photo once, as its first hidden state: Show and Tell (Vinyals et al., 2015)."""

import torch
from torch import Tensor, nn

from cutline.kernels.dropout import Dropout
from cutline.kernels.linear import Linear
from cutline.models.beams import Memory, State
from cutline.models.decoders.base import Decoder, Shapes
from cutline.models.packing import Packed
from cutline.settings import Settings, Share, Size


class LSTMSettings(Settings):
    embedding: Size
    width: Size
    dropout: Share


class LSTM(Decoder):
    settings_type = LSTMSettings
    attends = False

    def __init__(self, settings: LSTMSettings, shapes: Shapes) -> None:
        super().__init__(settings, shapes)
        self.project = nn.Sequential(nn.LayerNorm(shapes.channels), Linear(shapes.channels, settings.width))
        self.words = nn.Embedding(shapes.words, settings.embedding)
        self.cell = nn.LSTMCell(settings.embedding, settings.width)
        self.output = nn.Sequential(Dropout(settings.dropout), Linear(settings.width, shapes.words))

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        hidden = self.project(features.float().mean(1)).float()
        return [], [hidden, torch.zeros_like(hidden)]

    def forward(self, captions: Packed, memory: Memory, state: State) -> tuple[Tensor, None]:
        hidden, cell = (part.index_select(0, captions.image[: captions.live[0]]) for part in state)
        outputs = []
        for words in self.words(captions.inputs).split(captions.live):
            hidden, cell = self.cell(words, (hidden[: len(words)], cell[: len(words)]))
            outputs.append(hidden)
        return self.output(torch.cat(outputs)), None

    def step(self, tokens: Tensor, memory: Memory, state: State, attend: bool = False) -> tuple[Tensor, State, None]:
        hidden, cell = self.cell(self.words(tokens.flatten()), (state[0], state[1]))
        return self.output(hidden).unflatten(0, tokens.shape), [hidden, cell], None
