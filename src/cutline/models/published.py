"""The files of a published model: in a Hugging Face repository, or in a folder."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cutline.errors import CutlineError
from cutline.models.weights import read_weights
from cutline.settings import Settings


class Published(Settings):
    repository: str
    revision: str = "main"
    file: str = "model.safetensors"

    def fetch(self, file: str | None = None) -> Path:
        """A file, by default that of the weights. A download goes through Hugging Face's cache."""
        file = file or self.file
        if Path(self.repository).expanduser().is_dir():
            return Path(self.repository).expanduser() / file
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, file, revision=self.revision))
        except Exception as error:  # The client's failures share no base class.
            raise CutlineError(
                f"cannot fetch {file} from huggingface.co/{self.repository} ({type(error).__name__}). "
                "Check the name and the network; docs/running.md covers machines that have none."
            ) from None

    def weights(self) -> dict[str, Tensor]:
        return read_weights(self.fetch())[0]

    def smolvlm_config(self) -> Any:
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(self.fetch("config.json"), trust_remote_code=False)
        if config.model_type not in ("idefics3", "smolvlm"):
            raise CutlineError(f"{self.repository} holds a {config.model_type} model, and not a SmolVLM.")
        return config


class Renaming:
    """Between a module's names for its weights and a publisher's, who may keep apart what is one matrix here."""

    def __init__(self, names: Mapping[str, str]) -> None:
        """From the start of each name here, in which # is a number, to the publisher's. {a,b} lists the parts."""
        self.names = names

    def theirs(self, name: str) -> list[str]:
        for ours, theirs in self.names.items():
            if match := re.match(ours.replace("#", r"(\d+)") + r"\b", name):
                whole = theirs.replace("#", "".join(match.groups())) + name[match.end() :]
                before, parts, after = re.split("[{}]", whole) if "{" in whole else (whole, "", "")
                return [before + part + after for part in parts.split(",")]
        raise KeyError(name)

    def take(self, published: Mapping[str, Tensor], module: torch.nn.Module) -> None:
        """Give `module` the published weights, in the precision that they have."""
        try:
            weights = {name: torch.cat([published[part] for part in self.theirs(name)]) for name in module.state_dict()}
        except KeyError as error:
            raise CutlineError(f"the published weights lack {error.args[0]}.") from None
        module.load_state_dict(weights, assign=True)

    def give(self, module: torch.nn.Module, target: Mapping[str, Tensor]) -> None:
        """Copy the weights of `module` into tensors that have the publisher's names."""
        for name, weight in module.state_dict().items():
            parts = [target[part] for part in self.theirs(name)]
            for part, values in zip(parts, weight.split([*map(len, parts)]), strict=True):
                part.copy_(values)
