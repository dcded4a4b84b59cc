"""Exporting a model. In ONNX it is the encoder, the decoder's preparation, and one cached decoding step."""

import logging
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cutline.errors import CutlineError, require_extra, say
from cutline.files import new_folder
from cutline.inference.merged import write_transformers
from cutline.kernels.int8 import use_int8
from cutline.models.decoders.base import Decoder
from cutline.models.encoders.encoder import Encoder
from cutline.models.folder import Model
from cutline.models.record import Record

OPSET = 20


class _Prepare(nn.Module):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, features: Tensor) -> list[Tensor]:
        memory, state = self.decoder.prepare(features)
        return [part.clone() for part in (*memory, *state)]  # One tensor cannot be two outputs.


class _Step(nn.Module):
    def __init__(self, decoder: Decoder, memories: int) -> None:
        super().__init__()
        self.decoder, self.memories = decoder, memories

    def forward(self, tokens: Tensor, carried: list[Tensor]) -> list[Tensor]:
        logits, state, attention = self.decoder.step(tokens, carried[: self.memories], carried[self.memories :], True)
        return [logits, *state, *([] if attention is None else [attention])]


def export_model(folder: Path, out: Path, int8: bool = False, format: str = "onnx") -> None:
    if format == "onnx":
        require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    elif int8:
        raise CutlineError("--int8 is for ONNX. Leave it out, or leave out --format.")
    with new_folder(out) as made:
        model, encoder = Model.load(folder), Encoder.load(folder)
        if format == "onnx":
            _write_onnx(model, encoder, made, int8)
        else:
            write_transformers(model, encoder, made)


def _write_onnx(model: Model, encoder: Encoder, folder: Path, int8: bool) -> None:
    if int8 and not use_int8(encoder):
        say(f"{encoder.spec.backbone} has no linear layers to quantise, so the export is in float32.")
        int8 = False
    _export_encoder(encoder.requires_grad_(False), folder)
    _export_decoder(model.decoder.float().requires_grad_(False), folder)
    for name in ("encoder.json", "vocab.json"):
        shutil.copyfile(model.encoder_folder / name, folder / name)
    Record.merge_images([Record.read(model.encoder_folder)]).save(folder)
    export = {"int8": int8, "vocabulary": model.tokenizer.fingerprint}
    model.manifest.model_copy(update={"export": export}).write(folder, [path.name for path in folder.iterdir()])


def _export_encoder(encoder: Encoder, folder: Path) -> None:
    pixels = torch.zeros(2, encoder.spec.size, encoder.spec.size, 3, dtype=torch.uint8)
    encoder.to(memory_format=torch.contiguous_format)
    _save(encoder, (pixels,), ({0: "images"},), ["pixels"], ["features"], folder / "encoder.onnx")


def _export_decoder(decoder: Decoder, folder: Path) -> None:
    # Sizes of 0 and 1, and equal sizes, would be taken for constants.
    images, beams, steps = 2, 3, 4
    features = torch.zeros(images, decoder.shapes.regions, decoder.shapes.channels)
    memory, first = decoder.prepare(features)
    memories, states = [f"memory{n}" for n in range(len(memory))], [f"state{n}" for n in range(len(first))]
    _save(_Prepare(decoder), (features,), ({0: "images"},), ["features"], memories + states, folder / "prepare.onnx")

    tokens, state = torch.ones(images, beams, dtype=torch.long), [part.repeat_interleave(beams, 0) for part in first]
    for _ in range(steps):
        _, state, _ = decoder.step(tokens, memory, state)
    growing = [
        {axis: "steps" for axis in range(1, new.ndim) if new.shape[axis] != old.shape[axis]}
        for old, new in zip(first, state, strict=True)
    ]
    axes = ({0: "images", 1: "beams"}, [*({0: "images"} for _ in memory), *({0: "rows"} | grown for grown in growing)])
    carried = [part.contiguous() for part in (*memory, *state)]
    outputs = ["logits", *(f"next_{name}" for name in states), *["attention"] * decoder.attends]
    inputs = ["tokens", *memories, *states]
    _save(_Step(decoder, len(memory)), (tokens, carried), axes, inputs, outputs, folder / "step.onnx")


def _save(
    module: nn.Module, example: tuple, axes: Any, inputs: Sequence[str], outputs: Sequence[str], path: Path
) -> None:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=axes,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths in them.
    program.save(path)
