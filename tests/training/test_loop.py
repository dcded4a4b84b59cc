import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import configure, run_stages

from cutline.files import read_json
from cutline.models.weights import read_weights
from cutline.training.loop import rate_scale
from cutline.training.objectives import Likelihood
from cutline.training.settings import LoopSettings
from cutline.training.stepping import Stepping
from cutline.training.validation import Validation

OUTPUTS = {"train": "data/trained", "finetune": "data/tuned", "reinforce": "data/reinforced"}


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns("logs"))


def stop_at(monkeypatch, folder, phase, steps, error=KeyboardInterrupt):
    step, taken = Stepping.step, []

    def failing(*arguments):
        if len(taken) == steps:
            raise error
        taken.append(1)
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)) as caught:
        patch.setattr(Stepping, "step", failing)
        run_stages(folder, phase, phase)
    return str(caught.value)


def script_validation(monkeypatch, ciders, losses=None):
    results = zip(losses or [1.0] * len(ciders), ciders, strict=True)
    monkeypatch.setattr(Validation, "__call__", lambda *arguments: next(results))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("phase", "steps"), [("train", 13), ("train", 10), ("finetune", 14), ("reinforce", 1)])
def test_a_stopped_phase_resumes_to_the_same_model(project, copy, monkeypatch, phase, steps):
    stop_at(monkeypatch, configure(copy, "runtime.checkpoint_seconds=0"), phase, steps)
    run_stages(configure(copy), phase, phase)
    assert f"resuming at step {steps} " in (copy / f"logs/{phase}.log").read_text()
    assert files(copy / OUTPUTS[phase]) == files(project / OUTPUTS[phase])
    assert not list((copy / "checkpoints").rglob("*.*"))


@pytest.mark.parametrize("change", ["seed=1", "train.clip=2", "decoders.transformer.heads=2", "data", "code"])
def test_a_checkpoint_of_other_settings_data_or_code_is_not_resumed(copy, monkeypatch, tmp_path, change):
    stop_at(monkeypatch, configure(copy, "train.epochs=2"), "train", 11)
    if change == "data":
        captions = pd.read_parquet(copy / "data/captions.parquet")
        captions[1:].to_parquet(copy / "data/captions.parquet")
    elif change == "code":
        (tmp_path / "loop.py").write_text("edited")
        monkeypatch.setattr("cutline.training.checkpoints.LIBRARY", tmp_path)
    else:
        configure(copy, "train.epochs=2", change)
    assert "resuming" not in (run_stages(copy, "train", "train") / "logs/train.log").read_text()


def test_after_memory_runs_out_a_smaller_micro_batch_resumes(copy, monkeypatch):
    assert "runtime.micro_batch" in stop_at(
        monkeypatch, copy, "train", 52, torch.OutOfMemoryError("CUDA out of memory")
    )
    run_stages(configure(copy, "runtime.micro_batch=2"), "train", "train")
    assert "resuming at step 50 " in (copy / "logs/train.log").read_text()


def test_a_loss_that_turns_nan_stops_and_keeps_the_last_good_checkpoint(copy, monkeypatch):
    forward, calls = Likelihood.forward, iter(range(99))

    def poisoned(*arguments):
        loss, figures = forward(*arguments)
        return loss * (torch.nan if next(calls) == 12 else 1), figures

    monkeypatch.setattr(Likelihood, "forward", poisoned)
    with pytest.raises(SystemExit, match=r"turned NaN .* last good checkpoint"):
        run_stages(configure(copy, "runtime.checkpoint_seconds=0"), "train", "train")
    (checkpoint,) = (copy / "checkpoints/train").iterdir()
    assert all(tensor.isfinite().all() for tensor in read_weights(checkpoint)[0].values())


def test_a_full_disk_leaves_the_last_checkpoint_whole(copy, monkeypatch):
    stop_at(monkeypatch, copy, "train", 12)
    before = files(copy / "checkpoints/train")

    def full(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("cutline.models.weights.save_file", full)
    with pytest.raises(SystemExit, match="No space left"):
        run_stages(copy, "train", "train")
    assert files(copy / "checkpoints/train") == before


def test_a_phase_never_hands_on_a_worse_model(copy, monkeypatch):
    script_validation(monkeypatch, [0.5, 0.4, 0.3])
    run_stages(copy, "finetune", "tuned_features")
    for name in ("decoder.safetensors", "encoder.safetensors"):
        assert (copy / "data/tuned" / name).read_bytes() == (copy / "data/trained" / name).read_bytes()
    assert (copy / "data/tuned_features.h5").samefile(copy / "data/features.h5")


def test_fine_tuning_after_an_early_stop_changes_the_encoder(copy, monkeypatch):
    script_validation(monkeypatch, [0.5, 0.4, 0.4, 0.5, 0.6, 0.1])
    run_stages(configure(copy, "train.patience=2"), "train", "finetune")
    assert [row["epoch"] for row in read_json(copy / "data/tuned/training.json")["epochs"]] == [1, 2, 3, 0, 1, 2]
    before, after = (read_weights(copy / f"data/{name}/encoder.safetensors")[0] for name in ("trained", "tuned"))
    assert not any(torch.equal(before[name], after[name]) for name in before)


def test_a_falling_loss_holds_off_the_early_stop_while_cider_stands_still(copy, monkeypatch):
    script_validation(monkeypatch, [0.0] * 6, losses=[3.0, 2.5, 2.0, 2.1, 2.2, 1.0])
    run_stages(configure(copy, "train.patience=2"), "train", "train")
    assert len(read_json(copy / "data/trained/training.json")["epochs"]) == 5


@pytest.mark.parametrize(
    ("keep", "enough", "epoch"), [("cider", 99, 1), ("loss", 1, 2), ("auto", 10_000, 3), ("auto", 10, 1)]
)
def test_the_kept_epoch_goes_by_cider_only_with_enough_references(copy, monkeypatch, keep, enough, epoch):
    script_validation(monkeypatch, [0.5, 0.4, 0.3], losses=[3.0, 2.0, 2.5])
    monkeypatch.setattr("cutline.training.phase.ENOUGH_REFERENCES", enough)
    run_stages(configure(copy, "train.epochs=3", f"train.keep={keep}"), "train", "train")
    assert f"keeping epoch {epoch} " in (copy / "logs/train.log").read_text()


@pytest.mark.parametrize(
    ("second", "third", "expected_epoch"),
    [
        ([0.1, 0.2, 0.0, 0.1], [0.0, 0.1, 0.2, 0.1], 0),
        ([0.9, 1.0, 0.8, 0.9], [0.0, 0.1, 0.2, 0.1], 1),
        ([0.9, 1.0, 0.8, 0.9], [1.1, 0.2, 0.9, 0.6], 2),  # Lower than the initial model, within noise.
    ],
)
def test_with_few_references_the_last_epoch_that_is_no_regression_is_selected(
    copy, monkeypatch, second, third, expected_epoch
):
    script_validation(monkeypatch, [np.array(scores) for scores in ([0.5, 1.0, 0.6, 0.9], second, third)])
    run_stages(configure(copy, "finetune.keep=auto"), "finetune", "finetune")
    assert read_json(copy / "data/tuned/training.json")["kept"]["finetune"] == expected_epoch


def test_a_run_that_is_too_short_names_the_setting(project):
    assert "60 steps are too few to have learnt these captions. Raise train.epochs to 20 " in (
        (project / "logs/train.log").read_text()
    )
    assert "too few" not in (project / "logs/finetune.log").read_text()


def test_a_plateau_halves_the_rate(copy, monkeypatch):
    script_validation(monkeypatch, [0.1] * 6, losses=[3.0, 2.0, 2.1, 2.2, 2.3, 1.0])
    scales, step = [], Stepping.step
    monkeypatch.setattr(Stepping, "step", lambda *arguments: scales.append(arguments[2]) or step(*arguments))
    run_stages(configure(copy, "train.schedule=plateau", "train.patience=null"), "train", "train")
    assert scales[9::10] == [1, 1, 1, 1, 1, 0.5]


def test_the_rate_warms_up_and_then_follows_a_cosine():
    settings = LoopSettings.model_construct(warmup_steps=4, schedule="cosine")
    assert [rate_scale(settings, step, 104) for step in (0, 3, 4, 54, 104)] == pytest.approx([0.25, 1, 1, 0.5, 0])


def test_tensorboard_is_one_setting_away(copy):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run_stages(configure(copy, "runtime.tensorboard=true", "train.epochs=2"), "train", "train")
    (run,) = (copy / "logs/tensorboard").iterdir()
    assert [event.step for event in EventAccumulator(str(run)).Reload().Scalars("val_CIDEr")] == [1, 2]


def test_first_weights_that_round_differently_still_resume(copy, monkeypatch):
    noise = iter([0, 1e-6])

    def start(decoder, *_):
        decoder.word_table.data += next(noise)

    monkeypatch.setattr("cutline.models.word_vectors.start_from_clip", start)
    stop_at(monkeypatch, configure(copy, "train.word_vectors=true"), "train", 11)
    assert "resuming at step 10 " in (run_stages(copy, "train", "train") / "logs/train.log").read_text()
    assert not list(noise)
