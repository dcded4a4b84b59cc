"""SigLIP 2's text tower (Tschannen et al., 2025), whose vectors compare with its encoder's pooled vector."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from cutline.errors import CutlineError
from cutline.files import read_json
from cutline.kernels.machine import Machine
from cutline.models.published import Published
from cutline.progress import progress_bar

PROMPT = "a photo of {}."


def fetch_text_tower(source: Published) -> tuple[Path, Tokenizer]:
    """The folder of its weights, which lie with the encoder's, and its tokenizer."""
    config = source.fetch("config.json")
    if config.exists() and read_json(config).get("model_type") == "siglip":
        tokenizer = Tokenizer.from_file(str(source.fetch("tokenizer.json")))
        if tokenizer.padding:  # The tower reads its vector at the last place. The first SigLIP's file does not pad.
            return source.fetch().parent, tokenizer
    raise CutlineError(f"hints need SigLIP 2, which {source.repository} is not. Set encoder to siglip2, or hints to 0.")


@torch.no_grad()
def word_vectors(source: Published, words: Sequence[str], machine: Machine) -> Tensor:
    """Unit vectors (words, channels). Each process encodes its own shard of the words."""
    from transformers import SiglipModel, logging

    logging.set_verbosity_error()  # It warns of special tokens that the tower never reads.
    folder, tokenizer = fetch_text_tower(source)
    tower = SiglipModel.from_pretrained(folder).text_model.to(machine.device, machine.dtype)
    tokenizer.enable_truncation(tower.config.max_position_embeddings)
    ids = torch.tensor([text.ids for text in tokenizer.encode_batch([PROMPT.format(word.lower()) for word in words])])
    batches = ids.to(machine.device).split(256 if machine.gpu else 16)
    indices = range(machine.rank, len(batches), machine.size)
    vectors = {
        index: tower(batches[index]).pooler_output.float().cpu()
        for index in progress_bar(indices, desc="hints", unit="batch", disable=not machine.main)
    }
    vectors = {index: batch for shard in machine.gather(vectors) for index, batch in shard.items()}
    return torch.nn.functional.normalize(torch.cat([vectors[index] for index in range(len(batches))]))
