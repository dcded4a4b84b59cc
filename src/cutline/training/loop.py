"""The one training loop. Phases differ only in their examples and their objective."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from cutline.errors import CutlineError
from cutline.kernels.machine import Machine
from cutline.progress import progress_bar
from cutline.training.batches import Examples
from cutline.training.checkpoints import Progress, load_checkpoint, restore, save_checkpoint
from cutline.training.objectives import Objective
from cutline.training.settings import LoopSettings
from cutline.training.stepping import Stepping, Weights

STEPS_BETWEEN_LOOKS = 25  # Reading the loss stalls a GPU, so it is not read at every step.


def rate_scale(settings: LoopSettings, step: int, total: int) -> float:
    """The share of the peak learning rate at a step, before any halving on a plateau."""
    warmup = min(settings.warmup_steps, total // 10)
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2 if settings.schedule == "cosine" else 1.0


def is_regression(scores: np.ndarray, initial_scores: list[float]) -> bool:
    """Whether the mean of the per-image `scores` is over one paired standard error below that of `initial_scores`."""
    if not initial_scores:
        return False
    drops = np.asarray(initial_scores) - scores
    return bool(drops.mean() > drops.std(ddof=1) / math.sqrt(len(drops)))


class Loop:
    """Trains an objective, and leaves it with the weights of the epoch that `settings.keep` chooses."""

    def __init__(
        self,
        name: str,
        objective: Objective,
        examples: Examples,
        validate: Callable[[Objective, Machine], tuple[float, np.ndarray]],
        stepping: Stepping,
        seed: int,
        checkpoint: Path,
        log: Callable[[str | dict[str, Any]], None],
    ) -> None:
        self.name, self.objective, self.examples, self.validate = name, objective, examples, validate
        self.stepping, self.seed, self.checkpoint, self.log = stepping, seed, checkpoint, log
        self.settings, self.machine = stepping.settings, stepping.machine
        self.steps_per_epoch = math.ceil(len(examples) / self.settings.batch_size)
        self.total_steps = self.settings.epochs * self.steps_per_epoch
        self.best: Weights = {}
        self.progress = Progress()

    def run(self, judge_first: bool) -> Progress:
        """With `judge_first`, the given weights compete as epoch 0, so the result is never worse than they are."""
        if self.checkpoint.exists():
            self.best, self.progress = load_checkpoint(self.checkpoint, self.stepping)
            self.log(f"resuming at step {self.progress.step:,} of {self.total_steps:,}")
        elif judge_first:
            self._judge(0, {})
        progress, patience = self.progress, self.settings.patience or math.inf
        finished = progress.epochs[-1]["epoch"] if progress.epochs else 0
        with progress_bar(
            desc=self.name, total=self.total_steps, initial=progress.step, unit="step", disable=not self.machine.main
        ) as bar:
            for epoch in range(finished + 1, self.settings.epochs + 1):
                if progress.stale_epochs >= patience:
                    self.log(
                        f"stopping early: no better {self.settings.keep.replace('cider', 'CIDEr')} in {patience} epochs"
                    )
                    break
                bar.set_description(f"{self.name} {epoch}/{self.settings.epochs}")
                self._train_epoch(epoch, bar)
                self._judge(epoch, {name: total / self.steps_per_epoch for name, total in progress.sums.items()})
                progress.sums = {}
                self._save()
        restore(self.stepping.weights, self.best)
        kept = f"keeping epoch {progress.best_epoch} (keep: {self.settings.keep})"
        self.log(f"{kept}, with a validation CIDEr of {progress.best_cider:.4f}")
        return progress

    def _train_epoch(self, epoch: int, bar: tqdm) -> None:
        progress, machine = self.progress, self.machine
        first, end = (epoch - 1) * self.steps_per_epoch, epoch * self.steps_per_epoch
        batches = self.examples.shuffled(self.settings.batch_size, self.seed, epoch, machine, progress.step - first)
        self.objective.train()
        pending, saved_at = [], time.monotonic()
        while progress.step < end:
            # Seeding each step leaves no generator state to save.
            torch.manual_seed(
                int(np.random.SeedSequence([self.seed, progress.step, machine.rank]).generate_state(1)[0])
            )
            scale = progress.rate_scale * rate_scale(self.settings, progress.step, self.total_steps)
            pending.append(self.stepping.step(batches, scale))
            progress.step += 1
            bar.update()
            due = time.monotonic() - saved_at >= machine.runtime.checkpoint_seconds
            # Several processes must agree on when to look, so they go by the count alone.
            if progress.step % STEPS_BETWEEN_LOOKS == 0 or progress.step == end or (due and machine.size == 1):
                bar.set_postfix(self._look(pending), refresh=False)
                pending = []
                if due and progress.step < end:
                    self._save()
                    saved_at = time.monotonic()

    def _look(self, pending: list[dict[str, Tensor]]) -> dict[str, float]:
        """Add the latest steps' figures to the epoch's, and return their means."""
        mine = {name: torch.stack([figures[name] for figures in pending]).tolist() for name in pending[0]}
        shares = self.machine.gather(mine)
        steps = {name: np.sum([share[name] for share in shares], axis=0) for name in mine}
        weights_finite = torch.nn.utils.get_total_norm([w.detach() for w in self.stepping.weights.values()]).isfinite()
        if not (np.isfinite(steps.pop("objective")).all() and weights_finite):
            kept = f"The last good checkpoint is {self.checkpoint}. " if self.checkpoint.exists() else ""
            raise CutlineError(
                f"the {self.name} loss turned NaN by step {self.progress.step:,}. {kept}"
                f"Lower {self.name}.learning_rate, or resume with runtime.precision=float32."
            )
        for name, values in steps.items():
            for value in values.tolist():  # One at a time, so that the sum does not depend on when it is looked at.
                self.progress.sums[name] = self.progress.sums.get(name, 0.0) + value
        return {name: float(values.mean()) for name, values in steps.items()}

    def _judge(self, epoch: int, figures: dict[str, float]) -> None:
        progress = self.progress
        loss, image_scores = self.validate(self.objective, self.machine)
        cider = float(np.mean(image_scores))
        figures = figures | {"val_loss": loss, "val_CIDEr": cider}
        progress.epochs.append({"phase": self.name, "epoch": epoch} | {k: round(v, 6) for k, v in figures.items()})
        self.log(progress.epochs[-1])
        lower_loss = progress.best_loss is None or loss < progress.best_loss
        if self.settings.keep == "cider":  # CIDEr can stay at 0 for epochs while the model learns.
            kept = cider >= progress.best_cider
            better = kept and (cider > progress.best_cider or lower_loss)
        elif self.settings.keep == "auto":  # Too few references to rank epochs, but enough to detect a regression.
            if not epoch:
                progress.initial_scores = image_scores.tolist()
            kept, better = not is_regression(image_scores, progress.initial_scores), True
        else:
            kept = better = lower_loss or self.settings.keep == "last"
        progress.stale_epochs = 0 if better else progress.stale_epochs + 1
        if kept:
            progress.best_epoch, progress.best_cider = epoch, cider
            self.best = {name: weight.detach().to("cpu", copy=True) for name, weight in self.stepping.weights.items()}
        if lower_loss:
            progress.best_loss, progress.flat_epochs = loss, 0
        elif self.settings.schedule == "plateau" and progress.flat_epochs >= self.settings.plateau_patience:
            progress.rate_scale, progress.flat_epochs = progress.rate_scale / 2, 0
            self.log("halving the learning rate")
        else:
            progress.flat_epochs += 1

    def _save(self) -> None:
        if self.machine.main:
            save_checkpoint(self.checkpoint, self.stepping, self.best, self.progress)
