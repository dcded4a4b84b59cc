import pytest
import torch
from helpers import ROOT, picture
from hypothesis import given
from hypothesis import strategies as st

from cutline import Captioner, CutlineError
from cutline.kernels.int8 import Int8Linear
from cutline.kernels.linear import ONEDNN, ONEDNN_TRAINS, Linear

FIXTURES = ROOT / "tests/fixtures/format1"


@pytest.mark.skipif(not ONEDNN, reason="needs an x86 CPU")
@given(st.integers(1, 3), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 99))
def test_eight_bits_keep_small_tokens_beside_huge_ones(blocks, bias, gelu, half, seed):
    torch.manual_seed(seed)
    layer, x = Linear(32 * blocks, 64, bias, gelu).requires_grad_(False), torch.randn(2, 4, 32 * blocks)
    x[0, 0, 3], x[1, 1] = 2000, 0
    expected, dtype = layer(x), torch.bfloat16 if half and ONEDNN_TRAINS else torch.float32
    found = Int8Linear(layer.to(dtype))(x.to(dtype))
    assert ((found - expected).norm(dim=-1) <= 0.05 * expected.norm(dim=-1) + 1e-6).all()


@pytest.mark.parametrize("name", ["transformer", "attention_lstm", "lstm"])
def test_fast_captions_are_nearly_those_of_float32(name):
    photos = [picture(seed) for seed in range(8)]
    exact = Captioner.load(FIXTURES / name, "cpu", "float32").caption(photos)
    fast = Captioner.load(FIXTURES / name, "cpu", fast=True).caption(photos)
    assert sum(a.text == b.text for a, b in zip(exact, fast, strict=True)) >= 6
    assert all(caption.attention.shape[0] == len(caption.words) for caption in fast)


def test_an_export_refuses_it():
    with pytest.raises(CutlineError, match="--int8"):
        Captioner.load(FIXTURES / "export", fast=True)
