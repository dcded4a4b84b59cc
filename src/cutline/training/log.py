"""A phase's log: the terminal, a file and, if asked for, TensorBoard."""

import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cutline.kernels.machine import Machine


class Log:
    def __init__(self, folder: Path, phase: str, run: str, machine: Machine) -> None:
        self.path, self.phase, self.main = folder / f"{phase}.log", phase, machine.main
        self.tracker = None
        folder.mkdir(parents=True, exist_ok=True)
        if machine.runtime.tensorboard and machine.main:
            from torch.utils.tensorboard import SummaryWriter

            self.tracker = SummaryWriter(folder / "tensorboard" / f"{phase}-{run[:8]}")

    def __call__(self, entry: str | dict[str, Any]) -> None:
        """Log a remark, or the figures of an epoch."""
        if not self.main:
            return
        if isinstance(entry, dict):
            figures = {name: value for name, value in entry.items() if isinstance(value, float)}
            if self.tracker:
                for name, value in figures.items():
                    self.tracker.add_scalar(name, value, entry["epoch"])
                self.tracker.flush()
            entry = f"epoch {entry['epoch']}, " + ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        tqdm.write(f"{self.phase}: {entry}", file=sys.stderr)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {entry}\n")
