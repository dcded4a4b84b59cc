import numpy as np
import pytest
import torch
from helpers import DECODERS, cpu, small_decoder, vocabulary_of
from torch.nn import functional as F

from cutline.search.beam import beam_search
from cutline.search.rules import Rules
from cutline.search.sampling import Sampler
from cutline.training.batches import Examples
from cutline.training.objectives import END_WORD, Likelihood, SelfCritical

VOCABULARY = vocabulary_of("a b c d e f g h", max_words=6)
RULES = Rules(VOCABULARY)
CAPTIONS = [["a b c", "a b"], ["d e f g"], ["h", "h a", "c c c c"], ["b d"], ["g f e"]]
FEATURES = np.random.default_rng(0).normal(size=(5, 5, 8)).astype(np.float16)


def batches(captions=CAPTIONS, **runtime):
    return list(Examples(lambda rows, seed: FEATURES[rows], captions, VOCABULARY).shuffled(5, 0, 1, cpu(**runtime)))


def gradient(loss, module):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(module.parameters()))])


@pytest.mark.parametrize(("smoothing", "gamma"), [(0, 0), (0.1, 0), (0, 2), (0.2, 0.5)])
def test_the_loss_and_its_gradient_are_the_plain_formula(smoothing, gamma):
    decoder, (batch,) = small_decoder("transformer"), batches()
    logits, _ = decoder(batch.captions, *decoder.prepare(batch.images))
    plain, smoothed = (
        F.cross_entropy(logits, batch.captions.targets, reduction="none", label_smoothing=s) for s in (0, smoothing)
    )
    expected = ((1 - (-plain).exp()) ** gamma * smoothed).mean()
    loss, figures = Likelihood(decoder, None, smoothing, gamma)(batch)
    torch.testing.assert_close([loss, figures["train_loss"]], [expected, plain.mean()])
    torch.testing.assert_close(gradient(loss, decoder), gradient(expected, decoder))


@pytest.mark.parametrize("name", DECODERS)
def test_micro_batches_add_up_to_the_batch(name):
    objective = Likelihood(small_decoder(name, **({"penalty": 1} if name == "attention_lstm" else {})), None, 0.1, 0)
    whole, parts = (sum(objective(batch)[0] for batch in batches(micro_batch=size)) for size in (None, 2))
    torch.testing.assert_close(gradient(parts, objective), gradient(whole, objective))


@pytest.mark.parametrize("name", DECODERS)
def test_self_critical_training_alone_finds_the_references(name):
    references = [["a b"], ["c d"], ["e f"], ["g h"], ["b e"]]
    objective = SelfCritical(small_decoder(name), references, Sampler(RULES), 16)
    optimizer, (batch,), rewards = torch.optim.Adam(objective.parameters(), 0.004), batches(references), []
    for _ in range(120):
        optimizer.zero_grad()
        loss, figures = objective(batch)
        loss.backward()
        optimizer.step()
        rewards.append(figures["reward"])
    assert np.mean(rewards[-10:]) > 4 * np.mean(rewards[:10])
    found = [VOCABULARY.decode(best.tokens) for (best,) in beam_search(objective.decoder, batch.images, RULES, 1, 6, 0)]
    # A photo or two can settle on a caption that is half right.
    assert sum([text] == references[row] for text, row in zip(found, batch.rows, strict=True)) >= 3


def test_the_likelihood_weight_adds_the_cross_entropy_of_a_mean_reference():
    decoder, (batch,), losses = small_decoder("transformer"), batches(), []
    for weight in (0, 0.5):
        torch.manual_seed(0)
        losses.append(SelfCritical(decoder, CAPTIONS, Sampler(RULES), 4, likelihood_weight=weight)(batch)[0])
    expected = 0.5 * Likelihood(decoder, None, 0, 0)(batch)[0] * batch.total_tokens / batch.total_captions
    torch.testing.assert_close(gradient(losses[1] - losses[0], decoder), gradient(expected, decoder))


def test_self_critical_training_has_dropout_on_the_photo_and_none_on_the_words():
    decoder, seen = small_decoder("transformer", dropout=0.5, region_dropout=0.4), set()
    decoder.memory_norm.register_forward_hook(lambda _, inputs, output: seen.add(("regions", output.shape[1])))
    decoder.norm.register_forward_hook(lambda module, *_: seen.add(("dropout", module.training)))
    references = [["a b"], ["c d"], ["e f"], ["g h"], ["b e"]]
    SelfCritical(decoder, references, Sampler(RULES), 2).train()(*batches(references))
    assert seen == {("regions", 3), ("dropout", False)}


def test_the_reward_counts_the_end():
    references = [["a dog with a ball"], ["the cat"]]
    objective = SelfCritical(small_decoder("lstm"), references, Sampler(RULES), 2)
    ended, open_ended = objective.references.cider([["a", "ball", END_WORD], ["with", "a", END_WORD]], np.zeros(2, int))
    assert ended > open_ended


def test_the_reward_adds_the_weighted_bleu_of_each_sample():
    references = [["a b c d e"], ["f g", "f g h a b c d"]]
    plain, mixed = (SelfCritical(small_decoder("lstm"), references, Sampler(RULES), 2, w) for w in (0, 3))
    samples, photos = [[*text, END_WORD] for text in ("fg", "abcd", "abcde")], np.array([1, 0, 0])
    # The second matches 5 of 5 words, 3 of 4 pairs, 2 of 3 and 1 of 2, and is one word short.
    second = (4 / 5 * 3 / 4 * 2 / 3) ** (1 / 4) * np.exp(1 - 6 / 5)
    assert mixed.rewards(samples, photos) - plain.rewards(samples, photos) == pytest.approx([3, 3 * second, 3])
