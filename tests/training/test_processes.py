"""Two processes under torchrun, on a CPU."""

import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch
from helpers import ROOT, command, configure, run_stages

from cutline.features.store import FeatureStore
from cutline.files import read_json
from cutline.models.weights import read_weights

TWO = ["runtime.processes=2", "runtime.micro_batch=2"]


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns("logs"))


def run_stage(folder, stage):
    command("python", ROOT / f"stages/{stage}.py", cwd=folder)


def test_two_processes_store_the_same_features_and_decode_the_same_captions(project, copy):
    for stage in ("features", "decode"):
        run_stage(configure(copy, *TWO), stage)
    one, two = (FeatureStore(folder / "data/features.h5").read(range(65)) for folder in (project, copy))
    np.testing.assert_allclose(two, one, atol=5e-3)
    for path in (project / "data/predictions").iterdir():
        assert read_json(copy / "data/predictions" / path.name) == read_json(path)


def test_two_processes_take_the_same_steps_when_photos_do_not_divide_evenly(copy):
    # 48 photos in steps of 47: the last step leaves one process without a photo.
    settings = ["decoders.transformer.dropout=0", "train.epochs=1", "train.batch_size=47", "train.learning_rate=1e-4"]
    results = []
    for runtime in ([], TWO):
        configure(copy, *settings, *runtime)
        run_stage(copy, "train") if runtime else run_stages(copy, "train", "train")
        weights = read_weights(copy / "data/trained/decoder.safetensors")[0].values()
        results.append((torch.cat([w.flatten() for w in weights]), read_json(copy / "data/trained/training.json")))
    (one, record_one), (two, record_two) = results
    # Adam turns the rounding noise of a gradient that is truly 0, such as a key bias's, into a full step.
    assert ((one - two).abs() > 1e-6).float().mean() < 0.01
    assert record_two["epochs"] == [pytest.approx(epoch, abs=1e-4) for epoch in record_one["epochs"]]


def test_a_killed_process_ends_the_run_and_it_resumes(copy):
    configure(copy, "runtime.processes=2", "finetune.epochs=3", "finetune.batch_size=8")
    stage = subprocess.Popen([sys.executable, ROOT / "stages/finetune.py"], cwd=copy, stderr=subprocess.DEVNULL)
    while not list(copy.glob("checkpoints/finetune/*.safetensors")):
        assert stage.poll() is None
        time.sleep(0.01)
    (torchrun,) = psutil.Process(stage.pid).children()
    torchrun.children()[-1].kill()
    assert stage.wait(120) != 0
    for name in ("finetune", "tuned_features", "reinforce"):
        run_stage(copy, name)
    assert "resuming at step" in (copy / "logs/finetune.log").read_text()
    assert read_json(copy / "data/reinforced/training.json")["epochs"][-1]["phase"] == "reinforce"
