import pytest
import torch
from helpers import cpu, lively_decoder
from hypothesis import given
from hypothesis import strategies as st

from cutline.kernels.top import top
from cutline.search.fastest import fastest


@given(st.integers(0, 3000), st.integers(0, 12), st.integers(0, 99))
def test_the_top_scores_are_those_of_topk(size, count, seed):
    scores = torch.randn(2, 3, size + 1, generator=torch.Generator().manual_seed(seed))
    best, places = top(scores, count)
    assert torch.equal(best, scores.topk(min(count, size + 1)).values)
    assert torch.equal(scores.gather(-1, places), best)


@pytest.mark.parametrize("beams", [1, 3])
def test_attending_to_the_regions_themselves_equals_attending_to_their_keys_and_values(beams):
    decoder, features = lively_decoder("transformer"), torch.randn(2, 5, 8)
    tokens, results = torch.randint(12, (2, beams)), []
    for keyed in (True, False):
        memory, state = decoder.prepare(features, keyed)
        logits, _, maps = decoder.step(tokens, memory, [part.repeat_interleave(beams, 0) for part in state], True)
        results.append((len(memory), logits, maps))
    assert [result[0] for result in results] == [4, 1]
    torch.testing.assert_close(results[0][1:], results[1][1:], atol=1e-4, rtol=1e-4)


def test_only_fast_lowers_a_small_decoders_precision():
    machine = cpu(precision="bf16")
    kinds = [fastest(lively_decoder("transformer"), machine, fast).words.dtype for fast in (False, True)]
    assert kinds == [torch.float32, torch.bfloat16]
