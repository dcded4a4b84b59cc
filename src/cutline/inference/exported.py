"""Running an ONNX export behind the interfaces of the encoder and the decoder, so that search is the same."""

import os
from pathlib import Path

import torch
from torch import Tensor

from cutline.errors import CutlineError, require_extra
from cutline.models.beams import Memory, State, Stepper


class Graph:
    def __init__(self, path: Path) -> None:
        require_extra("onnx", "onnxruntime")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Three graphs and torch take turns on the same cores, so none may spin once its turn is over.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's failures share no base class.
            raise CutlineError(f"cannot load {path}: {str(error).splitlines()[0][:200]}") from None
        self.inputs = [node.name for node in self.session.get_inputs()]
        self.outputs = [node.name for node in self.session.get_outputs()]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        feed = {name: tensor.contiguous().numpy() for name, tensor in zip(self.inputs, inputs, strict=True)}
        return [torch.from_numpy(output) for output in self.session.run(None, feed)]


class ExportedDecoder(Stepper):
    def __init__(self, folder: Path) -> None:
        self._prepare, self._step = Graph(folder / "prepare.onnx"), Graph(folder / "step.onnx")
        self.memories = sum(name.startswith("memory") for name in self._prepare.outputs)
        self.attends = "attention" in self._step.outputs

    def prepare(self, features: Tensor) -> tuple[Memory, State]:
        outputs = self._prepare(features.float())
        return outputs[: self.memories], outputs[self.memories :]

    def step(
        self, tokens: Tensor, memory: Memory, state: State, attend: bool = False
    ) -> tuple[Tensor, State, Tensor | None]:
        logits, *rest = self._step(tokens, *memory, *state)
        return logits, rest[: len(state)], rest[-1] if attend and self.attends else None
