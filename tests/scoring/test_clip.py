"""With CLIP's real weights, which are downloaded once; so these run only along with the tests on real data."""

import numpy as np
import pytest
import torch
from helpers import cpu, small_decoder, vocabulary_of
from PIL import Image

from cutline.models.clip import PROMPT, Clip
from cutline.scoring.clipscore import ClipScorer
from cutline.search.beam import Hypothesis
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding

PHOTOS = [Image.new("RGB", (300, 224), colour) for colour in ("red", "blue")]


@pytest.fixture(scope="module")
def clip(real_data):
    return Clip(cpu())


def test_clipscore_is_the_plain_formula(clip):
    captions, references = ["red", "a wide field of plain blue paint"], [["a red wall", "a dog"], ["the sky"]]
    with torch.no_grad():
        photos = clip.model.encode_image(torch.stack([*map(clip.transform, PHOTOS)]), normalize=True)
        texts = [*captions, *references[0], *references[1]]
        texts = clip.model.encode_text(clip.tokenizer([PROMPT + text for text in texts]), normalize=True)
    fit = 2.5 * (photos * texts[:2]).sum(1).numpy()
    nearest = np.array([(texts[2:4] @ texts[0]).max(), texts[4] @ texts[1]])
    np.testing.assert_allclose(
        ClipScorer(clip, PHOTOS, references)(captions), [fit, 2 / (1 / fit + 1 / nearest)], atol=1e-4
    )


def test_reranking_puts_the_caption_that_fits_first(clip, monkeypatch):
    candidates = [Hypothesis([word], -word, True) for word in (4, 5, 6)]
    monkeypatch.setattr(Searcher, "search", lambda *_: [candidates] * 2)
    searcher = Searcher(small_decoder("lstm"), vocabulary_of("dogs blue red"), cpu())
    assert [c.text for c in searcher(torch.zeros(2, 5, 8), Decoding(rerank=True), photos=PHOTOS)] == ["red", "blue"]
