"""Finding out whether there is a GPU, and whether the installed torch can use it."""

import shutil
from functools import cache
from pathlib import Path

import torch

from cutline.errors import CutlineError, say

PCI_DEVICES = Path("/sys/bus/pci/devices")
USE_CPU = "To run on the CPU, set runtime.device (or --device) to cpu."


def require_working(device: torch.device) -> None:
    """Run one kernel, which an old driver or a card that this build lacks cannot do."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        reason, build = str(error).partition("\n")[0], f"torch {torch.__version__}"
        if "out of memory" in reason:
            fault = f"{device} has no free memory. Choose another GPU with CUDA_VISIBLE_DEVICES."
        elif "too old" in reason or "insufficient" in reason:
            fault = (
                f"the NVIDIA driver is too old for {build}. Update it to one for CUDA {torch.version.cuda}, "
                "or install torch and torchvision from pytorch.org for the major CUDA version that `nvidia-smi` shows."
            )
        elif "no kernel image" in reason:
            major, minor = torch.cuda.get_device_capability(device)
            age = "an older" if major < 8 else "a newer"
            fault = (
                f"{build} has no kernels for the {torch.cuda.get_device_name(device)} (sm_{major}{minor}). "
                f"Install torch and torchvision from pytorch.org for {age} CUDA than {torch.version.cuda}."
            )
        else:
            fault = f"{build} cannot use the GPU ({reason}). Check the driver with `nvidia-smi`."
        raise CutlineError(f"{fault}\n{USE_CPU}") from None


def why_no_gpu() -> str:
    """For a torch that counts no GPU."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA. Install a CUDA build from pytorch.org."
    return "torch finds no GPU. Check `nvidia-smi`, CUDA_VISIBLE_DEVICES and, in Docker, `--gpus all`."


@cache
def warn_of_unused_gpu() -> None:
    """The PCI bus shows a card even without a driver, and in a container that was not given it."""
    nvidia, display = "0x10de", "0x03"
    cards = (path.parent for path in PCI_DEVICES.glob("*/vendor") if path.read_text().startswith(nvidia))
    if shutil.which("nvidia-smi") or any((card / "class").read_text().startswith(display) for card in cards):
        say(f"Running on the CPU, though this machine has an NVIDIA card or driver: {why_no_gpu()}")
