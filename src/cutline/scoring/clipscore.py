"""CLIPScore and RefCLIPScore (Hessel et al., 2021)."""

from collections.abc import Sequence

import numpy as np

from cutline.models.clip import Clip

SCALE = 2.5


class ClipScorer:
    """Scores captions of one set of photos, which it encodes once."""

    def __init__(self, clip: Clip, paths: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        self.clip, self.photos = clip, clip.photos(paths)
        self.references = clip.texts([text for group in references for text in group]).split([*map(len, references)])

    def __call__(self, captions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        texts = self.clip.texts(captions)
        fit = SCALE * (texts * self.photos).sum(1).double().numpy().clip(0)
        nearest = np.array([float((group @ text).max()) for group, text in zip(self.references, texts, strict=True)])
        return fit, 2 * fit * nearest.clip(0) / np.maximum(fit + nearest.clip(0), 1e-12)
