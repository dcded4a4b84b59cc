"""The GPU checks. They need neither a network nor DVC."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import pytest
import torch
from helpers import (
    DECODERS,
    ROOT,
    command,
    configure,
    picture,
    random_captions,
    run_stages,
    small_decoder,
    tiny_smolvlm,
)

from benchmarks.shapes import LOOP, batch_of
from cutline import Captioner
from cutline.errors import CutlineError
from cutline.features.loading import prefetch
from cutline.features.store import FeatureStore
from cutline.files import read_json
from cutline.kernels.cuda import require_working
from cutline.kernels.machine import Machine
from cutline.photos.pixels import load_pixels
from cutline.runtime import Runtime
from cutline.training.checkpoints import Progress, load_checkpoint, save_checkpoint
from cutline.training.objectives import Likelihood
from cutline.training.stepping import Stepping

pytestmark = pytest.mark.gpu
ON_GPU = ["runtime.device=cuda", "runtime.workers=2", "score.meteor=false", "heatmaps.photos=1"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_stages(configure(tmp_path_factory.mktemp("gpu"), base=ON_GPU))


def texts(demo, **machine):
    photos = sorted((demo / "data/source/images").glob("val-*.png"))
    return [caption.text for caption in Captioner.load(demo / "data/model", **machine).caption(photos)]


def test_every_stage_runs_and_the_model_learns(demo):
    assert "on 1 x cuda" in (demo / "logs/finetune.log").read_text()
    assert read_json(demo / "metrics/scores/val-beam3.json")["BLEU-4"] > 0.6


def test_float32_gives_the_captions_of_a_cpu(demo):
    assert texts(demo, device="cuda", precision="float32") == texts(demo, device="cpu", precision="float32")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("fast", [False, True])
def test_half_precision_agrees_with_float32(demo, precision, fast):
    pairs = list(zip(texts(demo, precision=precision, fast=fast), texts(demo, precision="float32"), strict=True))
    agreement = sum(a == b for a, b in pairs) / len(pairs)
    print(f"{precision} with {fast=} and float32 give the same caption for {agreement:.1%} of {len(pairs)} photos")
    assert agreement >= 0.9


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("decoder", DECODERS)
def test_every_decoder_trains_in_every_phase(tmp_path, decoder, precision):
    settings = [f"decoder={decoder}", f"runtime.precision={precision}", "runtime.micro_batch=3", "decode.sample=true"]
    run_stages(configure(tmp_path, *ON_GPU, *settings, "runtime.workers=0", "decoders.attention_lstm.penalty=0.1"))
    epochs = read_json(tmp_path / "data/model/training.json")["epochs"]
    assert {epoch["phase"] for epoch in epochs} == {"train", "finetune", "reinforce"}
    assert epochs[-1]["val_loss"] < epochs[0]["val_loss"]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_pretrained_decoder_trains_in_every_phase_and_captions(tmp_path, precision):
    settings = ["encoder=smolvlm", "decoder=smolvlm", f"encoders.smolvlm.repository={tiny_smolvlm(tmp_path / 'tiny')}"]
    run_stages(configure(tmp_path, *ON_GPU, *settings, f"runtime.precision={precision}", "vocab.max_words=8"))
    epochs = read_json(tmp_path / "data/model/training.json")["epochs"]
    assert {epoch["phase"] for epoch in epochs} == {"train", "finetune", "reinforce"}
    assert epochs[-1]["val_loss"] < epochs[0]["val_loss"]
    assert texts(tmp_path, device="cuda", precision="float32") == texts(tmp_path, device="cpu", precision="float32")


def test_a_working_gpu_is_taken_and_an_absent_one_refused():
    assert Machine(Runtime()).device.type == "cuda"
    with pytest.raises(CutlineError, match="cannot use the GPU"):
        require_working(torch.device("cuda", torch.cuda.device_count()))


def test_a_hidden_gpu_is_mentioned():
    script = "from cutline.kernels.machine import Machine, Runtime; Machine(Runtime())"
    assert "Running on the CPU" in command(sys.executable, "-c", script, CUDA_VISIBLE_DEVICES="").stderr


def test_workers_batches_arrive_pinned():
    sizes = [9, 10**7, 10**7 + 1]
    batches = list(prefetch(torch.ones, sizes, Machine(Runtime(workers=2))))
    assert [batch.cuda().count_nonzero().item() for batch in batches] == sizes
    assert all(batch.is_pinned() for batch in batches)


def test_fp16_resumes_with_its_loss_scale(tmp_path):
    machine = Machine(Runtime(precision="fp16"))
    batches = repeat(batch_of(torch.randn(3, 5, 8), random_captions(np.random.default_rng(0), 3)))
    stopped, resumed = (Stepping(Likelihood(small_decoder("transformer"), None, 0.1, 0), LOOP, machine) for _ in "ab")
    stopped.step(batches, 1)
    stopped.scaler.update(128.0)
    save_checkpoint(tmp_path / "checkpoint", stopped, {}, Progress())
    load_checkpoint(tmp_path / "checkpoint", resumed)
    for stepping in (stopped, resumed) * 3:
        stepping.step(batches, 1)
    assert resumed.scaler.get_scale() == stopped.scaler.get_scale() == 128
    torch.testing.assert_close(resumed.weights, stopped.weights, rtol=0, atol=1e-3)


def test_replayed_training_takes_the_same_steps():
    results = []
    for graphs in (False, True):
        machine, rng = Machine(Runtime(precision="float32", cuda_graphs=graphs)), np.random.default_rng(0)
        stepping = Stepping(Likelihood(small_decoder("transformer"), None, 0.1, 0).train(), LOOP, machine)
        batches = (batch_of(torch.randn(3, 5, 8), random_captions(rng, 3)) for _ in range(60))
        results.append([stepping.step(batches, 10)["train_loss"].item() for _ in range(60)])
    assert len(stepping.graphs.captured) > 1
    assert results[1] == pytest.approx(results[0], abs=1e-3)


def test_a_replayed_step_draws_new_dropout_from_the_seed():
    decoder = small_decoder("transformer", dropout=0.3, region_dropout=0.3)
    stepping = Stepping(Likelihood(decoder, None, 0.1, 0).train(), LOOP, Machine(Runtime()))
    batches = repeat(batch_of(torch.randn(3, 5, 8), random_captions(np.random.default_rng(0), 3)))
    losses = [(torch.manual_seed(seed), stepping.step(batches, 0)["train_loss"].item())[1] for seed in (0, 1, 2, 1, 0)]
    assert losses[3:] == pytest.approx([losses[1], losses[0]], abs=1e-4)
    assert len(set(losses[:3])) == 3


def test_replayed_search_gives_the_same_captions_and_maps_in_any_thread():
    folder, photos = ROOT / "tests/fixtures/format1/transformer", [picture(seed) for seed in range(12)]
    on_gpu, on_cpu = (Captioner.load(folder, device, "float32") for device in ("cuda", "cpu"))
    with ThreadPoolExecutor(4) as pool:
        found = [*pool.map(lambda photo: on_gpu.caption(photo)[0], photos * 2), *on_gpu.caption(photos)]
    assert on_gpu.searcher.decoder.replay.captured
    for caption, expected in zip(found, on_cpu.caption(photos) * 3, strict=True):
        assert caption.text == expected.text
        np.testing.assert_allclose(caption.attention, expected.attention, atol=2e-2)


@pytest.mark.parametrize("encoder", ["siglip2", "efficientnet_b4"])
def test_full_size_models_run_and_store_what_a_cpu_computes(tmp_path, encoder):
    settings = ["dataset=shapes", "limit=70", f"encoder={encoder}", f"encoders.{encoder}.pretrained=false"]
    phases = [f"{phase}.epochs=2" for phase in ("train", "finetune", "reinforce")]
    shapes = "datasets.shapes={train: 70, val: 8, test: 0}"
    run_stages(configure(tmp_path, *settings, *phases, shapes, recipe="default", base=ON_GPU))
    captioner = Captioner.load(tmp_path / "data/trained", device="cpu", precision="float32")
    pixels = load_pixels(tmp_path / "data/source/images/train-00000.png", captioner.spec.size)
    stored = torch.from_numpy(FeatureStore(tmp_path / "data/features.h5").read([0])).float()
    live = captioner.encoder(torch.from_numpy(pixels)[None]).half().float()
    assert (stored - live).norm() <= 0.05 * live.norm()
