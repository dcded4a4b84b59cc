"""Timing rivals in turn, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from cutline.kernels.linear import linear
from cutline.kernels.machine import Machine

Work = Callable[[], object]
Setup = Callable[[bool], object]  # Turns one of a peer's options on or off.


@dataclass(frozen=True)
class Race:
    """Items a second, in each round."""

    unit: str
    peer_name: str
    ours: list[float]
    peer: list[float]
    exact: list[float]  # Where `ours` has `fast`: the ratios without it, to a peer without 8 bits.

    @property
    def ratios(self) -> list[float]:
        return [ours / peer for ours, peer in zip(self.ours, self.peer, strict=True)]

    @property
    def ratio(self) -> float:
        return round(statistics.median(self.ratios), 2)

    def summary(self) -> dict[str, object]:
        return {
            "unit": self.unit,
            "cutline": round(statistics.median(self.ours), 2),
            "peer": round(statistics.median(self.peer), 2),
            "peer_name": self.peer_name,
            "ratio_range": [round(min(self.ratios), 2), round(max(self.ratios), 2)],
            "ratio_without_fast": round(statistics.median(self.exact), 2) if self.exact else None,
        }


def seconds(work: Work, at_least: float = 0.3) -> float:
    """The time of one call, from as many as fill `at_least` seconds."""
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < at_least:
        work()
        calls += 1
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def race(
    ours: Work,
    peer: Work,
    items: int,
    unit: str,
    peer_name: str,
    rounds: int = 5,
    warm_up: bool = True,
    exact: tuple[Work, Work] | None = None,
) -> Race:
    rivals = [ours, peer, *(exact or ())]
    for work in rivals * warm_up:
        seconds(work)
    rates = [[items / seconds(work) for work in rivals] for _ in range(rounds)]
    return Race(unit, peer_name, [r[0] for r in rates], [r[1] for r in rates], [r[2] / r[3] for r in rates if exact])


def matrix_rate(machine: Machine) -> float:
    """Floating-point operations a second in a large matrix product, at best."""
    size = 8192 if machine.gpu else 2048
    matrix = torch.randn(size, size, device=machine.device).to(machine.dtype)
    products = [lambda: matrix @ matrix, lambda: linear(matrix, matrix)]
    return 2 * size**3 / min(seconds(product, 0.02) for product in products * 8)
