"""Where a decoder looked for each token of a finished caption."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cutline.models.beams import Stepper
from cutline.text.tokenizer import Specials


def token_maps(
    decoder: Stepper, features: Tensor, captions: Sequence[Sequence[int]], specials: Specials
) -> list[np.ndarray]:
    """(tokens, regions) for each image's caption; each token's map sums to 1.

    The caption is read again, so search carries no attention and a map always belongs to the caption that won.
    A decoder without attention gets Grad-CAM (Selvaraju et al., 2017).
    """
    longest, by_gradient = max(1, *map(len, captions)), not decoder.attends
    padded = [[specials.start, *caption, *[specials.pad] * (longest - len(caption))] for caption in captions]
    maps = []
    with torch.inference_mode(False), torch.set_grad_enabled(by_gradient):
        features, tokens = (
            features.float().clone().requires_grad_(by_gradient),
            torch.tensor(padded, device=features.device),
        )
        beams = decoder.begin(features, 1, longest)
        for step in range(longest):
            logits, weights = beams.step(tokens[:, step, None], attend=True)
            if weights is None:
                chosen = logits[:, 0].log_softmax(-1).gather(1, tokens[:, step + 1, None]).sum()
                (gradient,) = torch.autograd.grad(chosen, features, retain_graph=True)
                weights = (gradient * features).detach().sum(-1).relu()[:, None]
            maps.append(weights[:, 0].float() + 1e-20)
    stacked = torch.stack(maps, 1)
    arrays = (stacked / stacked.sum(-1, keepdim=True)).cpu().numpy()
    return [array[: len(caption)] for array, caption in zip(arrays, captions, strict=True)]
