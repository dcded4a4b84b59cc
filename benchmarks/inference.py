"""Search, a JPEG to its caption, and a start from cold, beside transformers."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle

import torch

from benchmarks import shapes, twins
from benchmarks.peers import Peer
from benchmarks.photos import write_jpegs
from benchmarks.timing import Race, Setup, Work, race
from benchmarks.tuning import attention_of, compiled, tuned
from cutline import Captioner
from cutline.kernels.machine import Machine
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding


def _options(peer: Peer, machine: Machine) -> dict[str, Setup]:
    def static(on: bool) -> None:
        peer.static = {} if on else None
        compiled(peer.decoder, mode="reduce-overhead")(on)

    options: dict[str, Setup] = {}
    if machine.precision != "float32":
        options[machine.precision] = lambda on: peer.to(machine.dtype if on else torch.float32)
    options |= attention_of(peer)
    if peer.encoder:
        return options | {"compiled encoder": compiled(*peer.encoder.encoder.layers)}
    # On a CPU this takes minutes to compile, and is slower.
    return options | ({"static cache and compiled decoder": static} if machine.gpu else {})


def _tuned(peer: Peer, machine: Machine, work: Callable[[Peer], object]) -> tuple[Work, Work, str]:
    """The peer's work at its fastest, the same without 8 bits, and the name of the first."""
    chosen = peer

    def in_8_bits(on: bool) -> None:
        nonlocal chosen
        chosen = peer.in_8_bits() if on else peer

    options = _options(peer, machine) | ({} if machine.gpu else {"8-bit decoder": in_8_bits})
    name = tuned(lambda: work(chosen), options)
    return partial(work, chosen), partial(work, peer), name


def _require_same(ours: list[str], theirs: list[list[int]]) -> None:
    """In float32. The two end a beam search by slightly different rules."""
    same = [text.split() == [f"w{id}" for id in ids] for text, ids in zip(ours, theirs, strict=True)]
    lengths = sorted(map(len, theirs))
    print(f"  {sum(same)} of {len(same)} captions are the same, of {lengths[0]} to {lengths[-1]} words", end="")
    print(f" and {sum(lengths) / len(lengths):.1f} on average")
    assert sum(same) >= 0.75 * len(same)


def _load(machine: Machine, precision: str = "auto", fast: bool = False) -> Captioner:
    return Captioner.load(twins.folder() / "cutline", machine.device.type, precision, fast)


def search(machine: Machine, photos: int, beam_size: int) -> Race:
    searcher, peer = _load(machine).searcher, Peer(twins.folder() / "peer", with_encoder=False).to(machine.device)
    features, decoding = shapes.random_features(max(photos, 8)).to(machine.device), Decoding(beam_size=beam_size)
    _require_same([caption.text for caption in searcher(features, decoding)], peer.search(features, beam_size))
    batches = features.split(photos)
    theirs, exact, name = _tuned(peer, machine, lambda peer: [peer.search(batch, beam_size) for batch in batches])

    def ours(searcher: Searcher) -> Work:
        return lambda: [searcher(batch, decoding) for batch in batches]

    fast = _load(machine, fast=True).searcher
    return race(ours(fast), theirs, len(features), "photos/s", name, exact=(ours(searcher), exact))


def caption(machine: Machine, photos: int) -> Race:
    """At beam 3."""
    peer = Peer(twins.folder() / "peer").to(machine.device)
    paths = write_jpegs(twins.folder(), max(photos, 4))
    _require_same([caption.text for caption in _load(machine, "float32").caption(paths[:4])], peer.caption(paths[:4]))
    batches = [paths[start : start + photos] for start in range(0, len(paths), photos)]
    theirs, exact, name = _tuned(peer, machine, lambda peer: [*map(peer.caption, batches)])

    def ours(captioner: Captioner) -> Work:
        return lambda: [captioner.caption(batch, attention=False) for batch in batches]

    fast = ours(_load(machine, fast=True))
    return race(fast, theirs, len(paths), "photos/s", name, exact=(ours(_load(machine)), exact))


def cold_start(machine: Machine) -> Race:
    """The whole command. The peer compiles nothing, and reads its weights in the precision that they are stored in."""
    folder, device = twins.folder(), machine.device.type
    run, photos = partial(subprocess.run, check=True, capture_output=True), cycle(write_jpegs(folder, 1))
    command = [sys.executable, "-m", "cutline", "caption"]
    return race(
        lambda: run([*command, next(photos), "--model", folder / "cutline", "--device", device]),
        lambda: run([sys.executable, "-m", "benchmarks.peers", folder / "peer", next(photos), device, "float32"]),
        60,
        "starts/minute",
        "transformers (float32)",
        rounds=3,
    )
