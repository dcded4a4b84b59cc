"""The GPU is simulated, with the errors that torch and the CUDA runtime give."""

import platform
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch

from cutline.errors import CutlineError
from cutline.kernels import cuda
from cutline.kernels.machine import Machine
from cutline.runtime import Runtime

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver"
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be"


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """Gives the machine a GPU for each argument: the error that its first kernel raises, or None."""

    def install(*errors, capability=(8, 0)):
        def ones(size, device):
            if errors[device.index]:
                raise RuntimeError(errors[device.index])
            return torch.zeros(size)

        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: f"Card {device.index}")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: capability >= (8, 0))

    monkeypatch.setattr(cuda, "PCI_DEVICES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    cuda.warn_of_unused_gpu.cache_clear()
    return install


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("error", "capability", "message"),
    [
        (OLD_DRIVER, (8, 0), r"driver is too old for torch .* Update it to one for CUDA 13\.0, or install torch"),
        (NO_KERNELS, (7, 0), r"no kernels for the Card 0 \(sm_70\)\. Install .* an older CUDA than 13\.0"),
        (NO_KERNELS, (13, 0), r"\(sm_130\)\. Install .* a newer CUDA"),
        ("CUDA error: out of memory", (8, 0), "cuda:0 has no free memory"),
        ("Error 802: system not yet initialized", (9, 0), "Error 802.*`nvidia-smi`"),
    ],
)
def test_a_gpu_that_cannot_run_is_refused_with_the_fix(gpus, device, error, capability, message):
    gpus(error, capability=capability)
    with pytest.raises(CutlineError, match=message) as caught:
        Machine(Runtime(device=device))
    assert str(caught.value).splitlines()[1:] == [cuda.USE_CPU]
    assert Machine(Runtime(device="cpu")).device.type == "cpu"


def test_every_gpu_that_the_run_will_use_is_tried(gpus):
    gpus(None, NO_KERNELS)
    assert Machine(Runtime()).device == torch.device("cuda:0")
    with pytest.raises(CutlineError, match="Card 1"):
        Machine(Runtime(processes=2))


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "fp16"), ((8, 0), "bf16")])
def test_a_working_gpu_is_used_in_its_fastest_precision(gpus, capability, precision):
    gpus(None, capability=capability)
    assert Machine(Runtime()).precision == precision


@pytest.mark.parametrize(("built", "fix"), [(False, "Install a CUDA build"), (True, "--gpus all")])
@pytest.mark.parametrize(
    ("files", "warnings"),
    [
        ({"a/vendor": "0x10de\n", "a/class": "0x030200\n"}, 1),
        ({"nvidia-smi": ""}, 1),
        ({"a/vendor": "0x8086\n", "a/class": "0x030000\n", "b/vendor": "0x10de\n", "b/class": "0x060400\n"}, 0),
    ],
)
def test_a_card_that_torch_misses_is_mentioned_once(gpus, monkeypatch, tmp_path, capsys, built, fix, files, warnings):
    gpus()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    Machine(Runtime(device="cpu"))
    assert not capsys.readouterr().err
    assert [Machine(Runtime()).device.type for _ in range(2)] == ["cpu"] * 2
    assert capsys.readouterr().err.count(fix) == warnings
    with pytest.raises(CutlineError, match=fix):
        Machine(Runtime(device="cuda"))


def test_world_size_without_local_rank_is_a_single_process(gpus, monkeypatch):
    gpus(None)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    machine = Machine(Runtime(), join=True)
    assert (machine.rank, machine.size, machine.device) == (0, 1, torch.device("cuda:0"))


def test_nccl_waits_hours_for_rank_0(gpus, monkeypatch):
    gpus(None, None)
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    timeouts = {}
    monkeypatch.setattr("torch.distributed.init_process_group", lambda name, timeout: timeouts.update({name: timeout}))
    monkeypatch.setattr("torch.distributed.get_rank", lambda: 1)
    monkeypatch.setattr("torch.distributed.get_world_size", lambda: 2)
    monkeypatch.setattr("torch.cuda.set_device", lambda device: None)
    monkeypatch.setattr("cutline.kernels.machine.atexit.register", lambda function: None)
    assert Machine(Runtime(), join=True).device == torch.device("cuda:1")
    assert timeouts["nccl"] > timedelta(hours=1)


def test_loader_workers_fit_the_available_cpus(gpus, monkeypatch):
    gpus(None)
    monkeypatch.setattr("cutline.kernels.machine.count_available_cpus", lambda: 4)
    assert Machine(Runtime()).workers == 3


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads x86 flags from /proc")
def test_torchs_private_bf16_check_agrees_with_the_chips_flags():
    expected = "bf16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text().split() else "float32"
    assert Machine(Runtime(device="cpu")).precision == expected
