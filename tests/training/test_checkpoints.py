import shutil
from itertools import repeat

import numpy as np
import pytest
import torch
import yaml
from accelerate import Accelerator
from helpers import ROOT, cpu, random_captions, small_decoder

from benchmarks.shapes import LOOP, batch_of
from cutline.training import checkpoints
from cutline.training.checkpoints import Progress, checkpoint_path, load_checkpoint, save_checkpoint
from cutline.training.objectives import Likelihood
from cutline.training.stepping import Stepping

BATCH = batch_of(torch.linspace(-1, 1, 120).view(3, 5, 8), random_captions(np.random.default_rng(0), 3))


class Scaling(Accelerator):
    """Scales the loss on a CPU, as Accelerate does for fp16 on a GPU."""

    def __init__(self, **options):
        super().__init__(**options)
        self.scaler = torch.amp.GradScaler("cpu", growth_interval=2)


def stepping_for(scaled=False, **runtime):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cutline.training.stepping.Accelerator", Scaling if scaled else Accelerator)
        settings = LOOP.model_copy(update={"clip": None})
        return Stepping(Likelihood(small_decoder("transformer"), None, 0.1, 0).train(), settings, cpu(**runtime))


def train(stepping, steps):
    for _ in range(steps):
        stepping.step(repeat(BATCH), 1)
    return stepping


def test_the_loss_scale_resumes_where_it_was(tmp_path):
    unbroken = train(stepping_for(scaled=True), 6)
    save_checkpoint(tmp_path / "checkpoint", train(stepping_for(scaled=True), 3), {}, Progress(step=3))
    load_checkpoint(tmp_path / "checkpoint", resumed := stepping_for(scaled=True))
    assert train(resumed, 3).scaler.get_scale() == unbroken.scaler.get_scale() == 2**19
    torch.testing.assert_close(resumed.weights, unbroken.weights, rtol=0, atol=0)


@pytest.mark.parametrize("scaled", [False, True])
def test_a_checkpoint_resumes_in_another_precision(tmp_path, scaled):
    save_checkpoint(tmp_path / "checkpoint", stopped := train(stepping_for(scaled), 2), {}, Progress())
    load_checkpoint(tmp_path / "checkpoint", resumed := stepping_for(not scaled))
    torch.testing.assert_close(resumed.weights, stopped.weights, rtol=0, atol=0)


def test_the_checkpoint_name_covers_all_training_code_whether_imported_or_not(tmp_path, monkeypatch):
    library = shutil.copytree(checkpoints.LIBRARY, tmp_path / "cutline", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(checkpoints, "LIBRARY", library)
    for name, invalidates in {"models/lora.py": True, "models/decoders/new.py": True, "report/page.py": False}.items():
        path_before = checkpoint_path(tmp_path, "settings")
        (library / name).write_text("# Edited.")
        assert (checkpoint_path(tmp_path, "settings") != path_before) == invalidates, name


@pytest.mark.parametrize("stage", ["train", "finetune", "reinforce"])
def test_the_hashed_packages_are_the_dependencies_of_the_stage(stage):
    dependencies = yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"][stage]["deps"]
    packages = {path.removeprefix("${code}/") for path in dependencies if path.startswith("${code}/")}
    assert packages == set(checkpoints.TRAINING_PACKAGES)


def test_accelerates_private_reset_lets_each_phase_have_its_own_precision():
    precisions = [stepping_for(precision=name).accelerator.mixed_precision for name in ("bf16", "float32", "bf16")]
    assert precisions == ["bf16", "no", "bf16"]
