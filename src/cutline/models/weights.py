"""Weights on disk, as safetensors: no pickle is ever read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from cutline.errors import CutlineError
from cutline.files import replacing


class Uninitialised(TorchFunctionMode):
    """Modules that are built inside it skip drawing the random weights that a file is about to replace."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        in_place = func.__name__.endswith("_") and not func.__name__.startswith(("__", "requires_grad"))
        return target if in_place and isinstance(target, nn.Parameter) else func(*args, **kwargs)


def save_weights(path: Path, tensors: Mapping[str, Tensor], label: str = "") -> None:
    """One `label` is all the metadata: safetensors writes several entries in no fixed order."""
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, scratch, {"label": label})
        except SafetensorError as error:
            raise CutlineError(f"cannot write {path}: {error}") from None
        scratch.chmod(mode)  # safetensors would leave it readable by its owner alone.


def read_weights(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors and the label."""
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, (file.metadata() or {}).get("label", "")  # noqa: SIM118
    except SafetensorError as error:
        raise CutlineError(f"{path} is damaged: {error}") from None


def load_weights(path: Path, module: nn.Module) -> str:
    """Put a file's weights into `module`, and return its label."""
    tensors, label = read_weights(path)
    try:
        module.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        reason = str(error).splitlines()[1].strip()[:200]
        raise CutlineError(f"{path} does not fit the settings and vocabulary beside it: {reason}") from None
    return label
