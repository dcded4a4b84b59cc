"""An LSTM with additive attention and a gate on its context: Show, Attend and Tell (Xu et al., 2015)."""

import torch
from torch import Tensor, nn

from cutline.kernels.dropout import Dropout
from cutline.kernels.linear import Linear
from cutline.models.beams import Memory, State
from cutline.models.decoders.base import Decoder, Shapes
from cutline.models.packing import Packed, spread
from cutline.settings import Settings, Share, Size, Weight


class AttentionLSTMSettings(Settings):
    embedding: Size
    width: Size
    attention: Size
    projection: Size | None
    dropout: Share
    penalty: Weight


class AttentionLSTM(Decoder):
    settings_type = AttentionLSTMSettings

    def __init__(self, settings: AttentionLSTMSettings, shapes: Shapes) -> None:
        super().__init__(settings, shapes)
        width, context = settings.width, settings.projection or shapes.channels
        self.project = nn.Sequential(nn.LayerNorm(shapes.channels))
        if settings.projection:
            self.project.extend([Linear(shapes.channels, context), nn.GELU()])
        self.places = nn.Parameter(0.02 * torch.randn(shapes.regions, context))
        self.keys = Linear(context, settings.attention)
        self.first_state = Linear(context, 2 * width)
        self.words = nn.Embedding(shapes.words, settings.embedding)
        # The LSTM's one matrix is in three parts, so that the words' part runs once, outside the loop.
        self.from_word = Linear(settings.embedding, 4 * width)
        self.from_context = Linear(context, 4 * width, bias=False)
        self.hidden_parts = [4 * width, settings.attention, context]  # Gates, the query, and the context's gate.
        self.from_hidden = Linear(width, sum(self.hidden_parts))
        self.score = Linear(settings.attention, 1, bias=False)
        self.output = nn.Sequential(Dropout(settings.dropout), Linear(width, shapes.words))

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        values = self.project(features.float()) + self.places
        keys = self.keys(values)
        hidden, cell = self.first_state(values.mean(1)).tanh().float().chunk(2, -1)
        return [keys, values.to(keys.dtype)], [hidden, cell]

    def _attend(self, keys: Tensor, query: Tensor) -> Tensor:
        return ((keys + query.unsqueeze(-2)).tanh_() @ self.score.weight[0]).softmax(-1)

    def _update(self, gates: Tensor, context: Tensor, gate: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        input, forget, candidate, output = (gates + self.from_context(gate.sigmoid() * context)).float().chunk(4, -1)
        cell = forget.sigmoid() * cell + input.sigmoid() * candidate.tanh()
        return output.sigmoid() * cell.tanh(), cell

    def forward(self, captions: Packed, memory: Memory, state: State) -> tuple[Tensor, Tensor | None]:
        keys, values = memory
        image, caption = captions.image[: captions.live[0]], captions.caption[: captions.live[0]]
        hidden, cell, keys = (part.index_select(0, image) for part in (*state, keys))
        outputs, maps = [], []
        for words in self.from_word(self.words(captions.inputs)).split(captions.live):
            live = len(words)
            # Slicing what the last step left, and only when captions end, keeps the backward pass small.
            if live < len(hidden):
                hidden, cell, keys, caption = hidden[:live], cell[:live], keys[:live], caption[:live]
            gates, query, gate = self.from_hidden(hidden).split(self.hidden_parts, -1)
            weights = spread(self._attend(keys, query), caption, captions.images, captions.most_captions)
            context = (weights @ values).flatten(0, 1).index_select(0, caption)
            hidden, cell = self._update(gates + words, context, gate, cell)
            outputs.append(hidden)
            maps.append(weights)
        penalty = None
        if self.settings.penalty:
            # Over a whole caption, each region should receive attention that sums to 1.
            received = torch.stack(maps).float().sum(0).flatten(0, 1)[captions.caption[: captions.live[0]]]
            penalty = self.settings.penalty * (1 - received).square().mean(1).sum()
        return self.output(torch.cat(outputs)), penalty

    def step(
        self, tokens: Tensor, memory: Memory, state: State, attend: bool = False
    ) -> tuple[Tensor, State, Tensor | None]:
        (keys, values), (hidden, cell) = memory, state
        gates, query, gate = self.from_hidden(hidden).split(self.hidden_parts, -1)
        weights = self._attend(keys[:, None], query.unflatten(0, tokens.shape))
        gates = gates + self.from_word(self.words(tokens.flatten()))
        hidden, cell = self._update(gates, (weights @ values).flatten(0, 1), gate, cell)
        return self.output(hidden).unflatten(0, tokens.shape), [hidden, cell], weights if attend else None
