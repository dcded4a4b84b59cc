from copy import deepcopy
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import GELUTanh, Mlp
from torch.nn import functional as F

from cutline.kernels.linear import MANY_ROWS, ONEDNN, Linear, adopt_linears, freeze, linear, unchanging

SIZES = st.integers(1, 40)


@patch("cutline.kernels.linear.ONEDNN_TRAINS", True)  # Any x86 chip can run it, though only some gain.
@given(st.lists(SIZES, min_size=1, max_size=2), SIZES, SIZES, st.booleans())
def test_results_and_gradients_are_those_of_torch(rows, inputs, outputs, bias):
    torch.manual_seed(0)
    layer, x = Linear(inputs, outputs, bias), torch.randn(*rows, 2 * inputs)[..., ::2].requires_grad_()
    ours, theirs = layer(x), F.linear(x, layer.weight, layer.bias)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(y, [x, *layer.parameters()], weights) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)
    freeze(layer.parameters())
    with torch.no_grad():
        torch.testing.assert_close([ours, layer(x)], [theirs, theirs])


@given(st.integers(-2, 2), st.booleans(), st.sampled_from([1, 30, 1e15]))
def test_a_frozen_layer_gives_the_same_on_few_rows_and_on_many(more, gelu, scale):
    torch.manual_seed(0)
    layer, x = Linear(8, 16, gelu=gelu), scale * torch.randn(MANY_ROWS + more, 8)
    freeze(layer.parameters())
    expected = F.linear(x, layer.weight, layer.bias)
    expected = F.gelu(expected, approximate="tanh") if gelu else expected
    torch.testing.assert_close(layer(x), expected, atol=1e-5 * scale, rtol=1e-5)


def test_weights_that_were_unchanging_for_a_while_learn_again():
    layer, x = Linear(8, 4), torch.randn(3, 8)
    for _ in range(2):
        with unchanging(layer.parameters()):
            torch.testing.assert_close(layer(x), F.linear(x, layer.weight, layer.bias))
        layer(x).sum().backward()
        layer.weight.data += layer.weight.grad


def test_an_adopted_backbone_keeps_its_weights_names_and_its_results():
    theirs, x = Mlp(8, 16, act_layer=GELUTanh), torch.randn(3, 5, 8)
    adopt_linears(ours := deepcopy(theirs))
    assert (ours.fc1.gelu, ours.state_dict().keys()) == (True, theirs.state_dict().keys())
    freeze(ours.parameters())
    torch.testing.assert_close(ours(x), theirs(x))
    with torch.autocast("cpu"):
        torch.testing.assert_close(ours(x), theirs(x), atol=2e-2, rtol=0)


@pytest.mark.skipif(not ONEDNN, reason="needs an x86 CPU")
@given(st.lists(SIZES, min_size=1, max_size=2), SIZES, SIZES, st.booleans())
def test_halved_weights_are_read_in_float16_and_left_as_they_are(rows, inputs, outputs, bias):
    torch.manual_seed(0)
    layer, x = Linear(inputs, outputs, bias), torch.randn(*rows, 2 * inputs)[..., ::2]
    before = layer.weight.detach().clone()
    freeze(layer.parameters(), halved=True)
    torch.testing.assert_close(layer(x), F.linear(x, before.half().float(), layer.bias))
    assert torch.equal(layer.weight, before)


def test_a_new_matrix_never_inherits_the_layout_of_a_deleted_one():
    x = torch.randn(3, 8)
    freeze([first := torch.randn(4, 8)])
    linear(x, first)
    del first
    for weight in [torch.randn(4, 8) for _ in range(20)]:  # Python gives one of these the same address.
        torch.testing.assert_close(linear(x, weight), x @ weight.T)
