"""A step of each phase of training, beside transformers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import cycle

import torch
from pycocoevalcap.cider.cider import Cider
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks import shapes, twins
from benchmarks.peers import Peer
from benchmarks.timing import Race, Setup, Work, race
from benchmarks.tuning import attention_of, compiled, tuned
from cutline.kernels.machine import Machine
from cutline.models.encoders.encoder import Encoder
from cutline.models.folder import Model
from cutline.search.rules import Rules
from cutline.search.sampling import Sampler
from cutline.text.words import END, PAD, START
from cutline.training.batches import Batch
from cutline.training.objectives import Likelihood, Objective, SelfCritical
from cutline.training.stepping import Stepping

Captions = list[list[list[int]]]
RATE = 1e-9  # So low that the samples keep their lengths.
TUNING, REINFORCING = shapes.DEFAULTS["finetune"], shapes.DEFAULTS["reinforce"]


def steps_of(photos: int) -> list[Captions]:
    """Both sides go round these, so each round of the race has the same captions."""
    return [shapes.random_captions(photos, seed) for seed in range(2)]


def _padded(captions: Captions) -> Tensor:
    rows = [torch.tensor([START, *caption]) for group in captions for caption in group]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD)


def _ours(objective: Objective, batches: Iterator[Batch], machine: Machine) -> Work:
    stepping = Stepping(objective.train(), shapes.LOOP.model_copy(update={"learning_rate": RATE}), machine)
    for _ in range(24 * machine.gpu):  # A GPU picks its kernels anew for each shape.
        stepping.step(batches, 1.0)
    return lambda: [stepping.step(batches, 1.0) for _ in range(2)]


def _theirs(peer: Peer, loss: Callable[[], Tensor], autocast: Callable[[], AbstractContextManager[object]]) -> Work:
    weights = [weight for weight in peer.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, RATE, fused=True)

    def step() -> None:
        with autocast():
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return lambda: [step() for _ in range(2)]  # type: ignore[func-returns-value]


def _likelihood(machine: Machine, images: Tensor, encoder: Encoder | None) -> Race:
    steps, peer = steps_of(len(images)), Peer(twins.folder() / "peer", with_encoder=bool(encoder))
    peer.to(machine.device).train()
    tokens = cycle([_padded(step).to(machine.device) for step in steps])
    options: dict[str, Setup] = attention_of(peer)
    if encoder:
        encoder.unfreeze(TUNING["blocks"])
        for frozen in (peer.encoder.embeddings, *peer.encoder.encoder.layers[: -TUNING["blocks"]]):
            frozen.requires_grad_(False)
        options["compiled encoder"] = compiled(*peer.encoder.encoder.layers)
    options["compiled decoder"] = compiled(peer.decoder, dynamic=True)

    def loss() -> Tensor:
        features, ids = peer.encode(images.permute(0, 3, 1, 2) / 127.5 - 1) if encoder else images, next(tokens)
        logits = peer(peer.memory(features), ids[:, :-1]).flatten(0, 1)
        return F.cross_entropy(logits, ids[:, 1:].flatten(), ignore_index=PAD, label_smoothing=0.1)

    name = tuned(theirs := _theirs(peer, loss, machine.autocast), options, machine.precision)
    objective = Likelihood(Model.load(twins.folder() / "cutline").decoder, encoder, 0.1, 0)
    ours = _ours(objective, cycle([shapes.batch_of(images, step).to(machine.device) for step in steps]), machine)
    return race(ours, theirs, 2 * len(images) * shapes.CAPTIONS_PER_PHOTO, "captions/s", name)


def train(machine: Machine, photos: int) -> Race:
    return _likelihood(machine, shapes.random_features(photos).to(machine.device), None)


def finetune(machine: Machine, photos: int) -> Race:
    pixels = torch.randint(256, (photos, 224, 224, 3), dtype=torch.uint8, device=machine.device)
    return _likelihood(machine, pixels, Encoder.load(twins.folder() / "cutline"))


def reinforce(machine: Machine, photos: int) -> Race:
    """Each side draws its own samples, rewards them and learns from them."""
    model, peer = Model.load(twins.folder() / "cutline"), Peer(twins.folder() / "peer", with_encoder=False)
    features, captions = shapes.random_features(photos).to(machine.device), shapes.random_captions(photos)
    texts = [[model.tokenizer.decode(caption[:-1]) for caption in group] for group in captions]
    samples, sampling = REINFORCING["samples"], {key: REINFORCING[key] for key in ("temperature", "top_k")}
    truths = {row: texts[row // samples] for row in range(photos * samples)}
    peer.to(machine.device).train().decoder.eval()

    def loss() -> Tensor:
        memory = peer.memory(features)
        ids = peer.generate(memory.detach(), do_sample=True, num_return_sequences=samples, **sampling)
        torch.clear_autocast_cache()
        drawn = ([token for token in row if token not in (START, END, PAD)] for row in ids.tolist())
        _, scores = Cider().compute_score(truths, {n: [model.tokenizer.decode(row)] for n, row in enumerate(drawn)})
        rewards = torch.tensor(scores, dtype=torch.float32, device=ids.device).view(photos, samples)
        logits = peer(memory, ids[:, :-1]).flatten(0, 1) / sampling["temperature"]
        costs = F.cross_entropy(logits, ids[:, 1:].flatten(), ignore_index=PAD, reduction="none").view(len(ids), -1)
        return ((rewards - rewards.mean(1, keepdim=True)).flatten() * costs.sum(1)).mean()

    options = attention_of(peer) | {"compiled decoder": compiled(peer.decoder, dynamic=True)}
    name = tuned(theirs := _theirs(peer, loss, machine.autocast), options, machine.precision)
    objective = SelfCritical(model.decoder, texts, Sampler(Rules(model.tokenizer), **sampling), samples)
    ours = _ours(objective, cycle([shapes.batch_of(features, captions).to(machine.device)]), machine)
    return race(ours, theirs, 2 * photos, "photos/s", name)
