"""The one interface of a decoder. Training, search, heatmaps and export know nothing else about one."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from cutline.errors import CutlineError
from cutline.kernels.machine import Machine
from cutline.models.beams import Memory, State, Stepper
from cutline.models.encoders.encoder import EncoderSpec
from cutline.models.hints import Hints
from cutline.models.packing import Packed
from cutline.models.published import Published
from cutline.settings import Settings, parse, unknown
from cutline.text.tokenizer import Prompt, Tokenizer


@dataclass(frozen=True)
class Shapes:
    regions: int
    channels: int
    words: int
    positions: int
    prompt: Prompt = (), ()


class Decoder(nn.Module, Stepper):
    settings_type: ClassVar[type[Settings]]
    # CUDA graphs may replay a decoder that has attention, never waits for the GPU and does not read `Packed.live`.
    replayable: ClassVar[bool] = False
    backbone: ClassVar[str | None] = None  # Of the encoder that a pretrained decoder was published with.

    def __init__(self, settings: Any, shapes: Shapes) -> None:
        super().__init__()
        self.settings, self.shapes = settings, shapes
        self.hints: Hints | None = None

    @classmethod
    def own_tokenizer(cls, settings: Any, source: Published) -> Tokenizer:
        """That of a pretrained decoder."""
        raise NotImplementedError

    @classmethod
    def create(cls, settings: Any, shapes: Shapes, encoder: EncoderSpec) -> Self:
        """With the weights that training starts from."""
        return cls(settings, shapes)

    def learning(self, machine: Machine) -> AbstractContextManager[None]:
        """Surrounds a training phase, in which the weights that require gradients learn."""
        return nullcontext()

    def search_dtype(self, machine: Machine, fast: bool = False) -> torch.dtype:
        """With `fast`, the user accepts that rounding changes some captions."""
        return torch.float32

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def word_table(self) -> Tensor:
        """(words, width): the parameter or embedding that is named `words`. Only `train.word_vectors` needs it."""
        words = self.words
        return words if isinstance(words, Tensor) else words.get_parameter("weight")

    def forward(self, captions: Packed, memory: Memory, state: State) -> tuple[Tensor, Tensor | None]:
        """Score whole captions: logits (tokens, words), and any penalty to add to the loss, summed over captions."""
        raise NotImplementedError

    def score_captions(self, captions: Packed, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """`prepare` and `forward` together."""
        return self(captions, *self.prepare(features))


def decoder_type(name: str) -> type[Decoder]:
    """The decoder that `decoders/<name>.py` defines."""
    names = sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py") if path.stem != "base")
    if name not in names:
        raise unknown("decoder file", name, names)
    module = import_module(f"cutline.models.decoders.{name}")
    return next(kind for kind in Decoder.__subclasses__() if kind.__module__ == module.__name__)


def decoder_settings(name: str, entry: object) -> Settings:
    return parse(decoder_type(name).settings_type, entry, f"decoders.{name}")


def require_pair(name: str, backbone: str) -> None:
    if (needed := decoder_type(name).backbone) not in (None, backbone):
        raise CutlineError(f"the {name} decoder reads only its own encoder's features. Set encoder to {needed}.")


def build_decoder(name: str, entry: object, shapes: Shapes) -> Decoder:
    return decoder_type(name)(decoder_settings(name, entry), shapes)
