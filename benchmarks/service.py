"""`cutline serve` with many clients, beside the same photos through the command line's own call."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks import twins
from benchmarks.photos import write_jpegs
from benchmarks.timing import Race, race
from cutline import Captioner
from cutline.kernels.machine import Machine


def service(machine: Machine, photos: int, clients: int = 16) -> Race:
    """Neither side counts its start. The clients share the machine with the server."""
    model, device, paths = twins.folder() / "cutline", machine.device.type, write_jpegs(twins.folder(), photos)
    captioner = Captioner.load(model, device)
    command = [sys.executable, "-m", "cutline", "serve", "--model", model, "--device", device, "--port", "0"]
    with subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            address = next(match[0] for line in server.stderr if (match := re.search(r"http://[\d.:]+\d", line)))
            with httpx.Client(timeout=600, trust_env=False) as client, ThreadPoolExecutor(clients) as pool:

                def ask(path: str) -> None:
                    answer = client.post(f"{address}/caption", files={"image": (path, Path(path).read_bytes())})
                    assert answer.raise_for_status().json()["image"] == path

                return race(
                    lambda: [*pool.map(ask, paths)],
                    lambda: captioner.caption(paths, attention=False),
                    photos,
                    "photos/s",
                    "the command line",
                    rounds=3,
                )
        finally:
            server.terminate()
