"""Checkpoints: all that resumes a phase, in one file that is replaced whole."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from cutline.files import digest
from cutline.models.weights import read_weights, save_weights
from cutline.training.stepping import Stepping, Weights

LIBRARY = Path(__file__).resolve().parents[1]
# The packages that the training stages depend on in dvc.yaml.
TRAINING_PACKAGES = ("text", "photos", "sources", "kernels", "models", "features", "search", "scoring", "training")


@dataclass
class Progress:
    step: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)  # The figures of each finished epoch.
    sums: dict[str, float] = field(default_factory=dict)  # Of this epoch's figures so far.
    best_epoch: int = 0
    best_cider: float = -1.0
    best_loss: float | None = None
    stale_epochs: int = 0  # Since the best epoch.
    flat_epochs: int = 0  # Since the best loss or the last halving.
    rate_scale: float = 1.0
    initial_scores: list[float] = field(default_factory=list)  # Per-image validation CIDEr at epoch 0.


def checkpoint_path(folder: Path, *inputs: str | Path) -> Path:
    """A name that only a run with the same inputs and the same code, imported yet or not, finds again."""
    patterns = ["[!.]*.py", *(f"{package}/**/[!.]*.py" for package in TRAINING_PACKAGES)]
    code = sorted(path for pattern in patterns for path in LIBRARY.glob(pattern))
    return folder / f"{digest(*inputs, *code, torch.__version__)}.safetensors"


def save_checkpoint(path: Path, stepping: Stepping, best: Weights, progress: Progress) -> None:
    tensors = {f"weights/{name}": weight for name, weight in stepping.weights.items()}
    tensors |= {f"best/{name}": weight for name, weight in best.items()}
    for index, state in stepping.optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    scaler = stepping.scaler.state_dict() if stepping.scaler else None
    save_weights(path, tensors, json.dumps({"progress": asdict(progress), "scaler": scaler}))


def load_checkpoint(path: Path, stepping: Stepping) -> tuple[Weights, Progress]:
    """Restore the weights, the optimiser and the loss scale. Returns the best weights so far, and the progress."""
    tensors, label = read_weights(path)
    saved, optimizer = json.loads(label), stepping.optimizer
    if stepping.scaler and saved["scaler"]:  # The precision may have changed since.
        stepping.scaler.load_state_dict(saved["scaler"])
    groups: dict[str, Weights] = {}
    for key, tensor in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()  # The file is mapped, and will be replaced.
    restore(stepping.weights, groups.pop("weights"))
    best = groups.pop("best", {})
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(index): s for index, s in groups.items()}})
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if value.ndim:
                # The fused optimiser takes it on trust that its moments lie in memory as their weights do.
                state[name] = torch.empty_like(weight).copy_(value)
    return best, Progress(**saved["progress"])


@torch.no_grad()
def restore(weights: Weights, saved: Weights) -> None:
    for name, weight in weights.items():
        weight.copy_(saved[name])
