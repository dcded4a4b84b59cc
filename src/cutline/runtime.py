"""Settings of the machine, on which no stage depends."""

from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from cutline.settings import Count, Settings, Size, Weight


class Runtime(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "float32", "bf16", "fp16"] = "auto"
    processes: Size = 1
    launcher: list[str] | None = None
    workers: Count | None = None
    micro_batch: Size | None = None
    cuda_graphs: bool = True
    checkpoint_seconds: Weight = 120
    tensorboard: bool = False
    downloads: str | None = None

    @property
    def cache(self) -> Path:
        """Where downloads are kept."""
        return Path(self.downloads).expanduser().absolute() if self.downloads else user_cache_path("cutline")
