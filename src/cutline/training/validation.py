"""Judging a model between epochs, on captions that it decodes freely."""

import numpy as np
import torch
from torch.nn import functional as F

from cutline.kernels.machine import Machine
from cutline.scoring.references import References
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding
from cutline.text.tokenizer import Tokenizer
from cutline.text.treebank import tokenize
from cutline.training.batches import Examples
from cutline.training.objectives import Objective


class Validation:
    def __init__(self, examples: Examples, references: list[list[str]], tokenizer: Tokenizer) -> None:
        self.examples, self.tokenizer = examples, tokenizer
        self.references = References([[tokenize(text) for text in group] for group in references])

    @torch.no_grad()
    def __call__(self, objective: Objective, machine: Machine) -> tuple[float, np.ndarray]:
        """The cross-entropy of a token, and the CIDEr of each image's greedy caption."""
        decoder = objective.eval().decoder
        size = machine.encoder_batch if objective.encoder else machine.search_batch
        captions: dict[int, list[str]] = {}
        cross_entropy, tokens = 0.0, 0
        for batch in self.examples.in_order(size, machine):
            batch = batch.to(machine.device)
            with machine.autocast():
                features = objective.features(batch)
                logits, _ = decoder.score_captions(batch.captions, features)
            cross_entropy += F.cross_entropy(logits.float(), batch.captions.targets, reduction="sum").item()
            tokens += batch.total_tokens
            # In the precision of `decode`, so that the model which is kept is the one that scores best there.
            found = Searcher(decoder, self.tokenizer, machine)(features.half(), Decoding(beam_size=1))
            captions |= {row: tokenize(caption.text) for row, caption in zip(batch.rows.tolist(), found, strict=True)}
        shares, cross_entropies, counts = zip(*machine.gather((captions, cross_entropy, tokens)), strict=True)
        captions = {row: caption for share in shares for row, caption in share.items()}
        cider = self.references.cider([captions[row] for row in range(len(self.examples))])
        return sum(cross_entropies) / sum(counts), cider
