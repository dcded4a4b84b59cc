import numpy as np
import pytest
import torch
from helpers import DECODERS, RULES, lively_decoder, pack, random_captions, small_decoder
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from cutline.kernels.dropout import Dropout
from cutline.models.beams import Beams
from cutline.search.beam import beam_search
from cutline.text.words import END, PAD, START

every_decoder = pytest.mark.parametrize("name", DECODERS)


def stepwise(decoder, features, caption):
    memory, state = decoder.prepare(features[None])
    logits, maps = [], []
    for token in [START, *caption[:-1]]:
        scores, state, attention = decoder.step(torch.tensor([[token]]), memory, state, attend=True)
        logits.append(scores[0, 0])
        maps.append(attention)
    return torch.stack(logits), torch.cat(maps)[:, 0] if decoder.attends else None


@every_decoder
@settings(max_examples=10)
@given(st.integers(0, 999))
def test_a_packed_batch_equals_each_caption_read_alone_word_by_word(name, seed):
    decoder, features = lively_decoder(name, seed=seed), torch.randn(3, 5, 8)
    captions = random_captions(np.random.default_rng(seed), 3)
    packed = pack(captions)
    logits, _ = decoder(packed, *decoder.prepare(features))
    for image, group in enumerate(captions):
        for number, caption in enumerate(group):
            alone, attention = stepwise(decoder, features[image], caption)
            torch.testing.assert_close(
                logits[packed.caption == image * packed.most_captions + number], alone, atol=1e-4, rtol=0
            )
            assert attention is None or torch.allclose(attention.sum(1), torch.tensor(1.0))


@every_decoder
@settings(max_examples=10)
@given(st.integers(0, 999))
def test_a_decoders_own_beams_follow_any_reordering_as_plain_tensors_do(name, seed):
    decoder, rng = lively_decoder(name, seed=seed), np.random.default_rng(seed)
    with torch.no_grad():
        memory, state = decoder.prepare(torch.randn(4, 5, 8))
        own, plain, images, width = decoder.start(memory, state, 12, 6), Beams(decoder, memory, state), 4, 1
        for _ in range(6):
            tokens = torch.from_numpy(rng.integers(4, 12, (images, width)))
            torch.testing.assert_close(own.step(tokens)[0], plain.step(tokens)[0], atol=1e-4, rtol=0)
            kept = np.sort(rng.permutation(images)[: max(1, images - rng.integers(2))])
            rows = kept[:, None] * width + rng.integers(width, size=(len(kept), rng.integers(1, 4)))
            for beams in (own, plain):
                beams.keep(torch.from_numpy(kept))
                beams.reorder(torch.from_numpy(rows).flatten())
            images, width = rows.shape


@given(st.integers(0, 999))
def test_padding_for_cuda_graphs_changes_no_logit(seed):
    decoder, features = lively_decoder("transformer"), torch.randn(3, 5, 8)
    packed = pack(random_captions(np.random.default_rng(seed), 3))
    plain, padded = (decoder(captions, *decoder.prepare(features))[0] for captions in (packed, packed.padded(128)))
    torch.testing.assert_close(padded[packed.padded(128).targets != PAD], plain, atol=1e-4, rtol=0)


@every_decoder
def test_bf16_is_near_float32(name):
    decoder, features = small_decoder(name), torch.randn(3, 5, 8)
    packed = pack(random_captions(np.random.default_rng(0), 3))
    exact, _ = decoder(packed, *decoder.prepare(features))
    with torch.autocast("cpu", torch.bfloat16):
        rough, _ = decoder(packed, *decoder.prepare(features))
    assert (rough - exact).norm() < 0.02 * exact.norm()


@every_decoder
def test_a_tiny_set_is_memorised(name):
    decoder, features = small_decoder(name).train(), torch.randn(4, 5, 8)
    captions = [[4, 5, 6], [4, 5, 7, 8], [9, 10], [11, 11, 4, 9, 5]]
    packed, optimizer = pack([[[*caption, END]] for caption in captions]), torch.optim.Adam(decoder.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(decoder(packed, *decoder.prepare(features))[0], packed.targets).backward()
        optimizer.step()
    assert [found[0].tokens for found in beam_search(decoder.eval(), features, RULES, 3, 10, 0.7)] == captions


def test_the_doubly_stochastic_penalty_is_the_plain_formula():
    decoder, features = small_decoder("attention_lstm", penalty=0.5), torch.randn(2, 5, 8)
    captions = random_captions(np.random.default_rng(1), 2)
    maps = [stepwise(decoder, features[image], caption)[1] for image in range(2) for caption in captions[image]]
    expected = 0.5 * sum(((1 - attention.sum(0)) ** 2).mean() for attention in maps)
    torch.testing.assert_close(decoder(pack(captions), *decoder.prepare(features))[1], expected)


def test_regions_are_dropped_only_in_training():
    decoder, features = small_decoder("transformer", region_dropout=0.4), torch.randn(2, 5, 8)
    assert [decoder.train(mode).prepare(features)[0][0].shape[2] for mode in (True, False)] == [3, 5]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = Dropout(share)(torch.ones(1001, 333))
    assert (dropped == 0).float().mean() == pytest.approx(share, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
