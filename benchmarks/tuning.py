"""Finding the peer's fastest documented setup on the machine at hand, by trying."""

from collections.abc import Mapping
from typing import Any

import torch

from benchmarks.timing import Setup, Work, seconds


def tuned(work: Work, options: Mapping[str, Setup], *given: str) -> str:
    """Turn on each option in turn, and keep it if `work` gets faster. Returns the peer's name with what it kept."""

    def timed() -> float:
        work()
        return min(seconds(work, 0.2) for _ in range(2))

    kept, best = [*given], timed()
    for name, switch in options.items():
        switch(True)
        try:
            taken = timed()
        except Exception as error:  # A compiler can fail in any way, or be missing.
            print(f"  {name} failed: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
            taken = float("inf")
        print(f"  {name}: {best / taken:.2f} times as fast", flush=True)
        if taken < best:
            kept, best = [*kept, name], taken
        else:
            switch(False)
    return f"transformers ({', '.join(kept) or 'float32'})"


def attention_of(peer: Any) -> dict[str, Setup]:
    """Fused attention is where it starts."""

    def plain(model: Any) -> Setup:
        return lambda on: model.set_attn_implementation("eager" if on else "sdpa")

    return {f"eager {name}": plain(model) for name in ("encoder", "decoder") if (model := getattr(peer, name))}


def compiled(*modules: Any, **options: Any) -> Setup:
    """Layers of one kind share their compiled code."""

    def switch(on: bool) -> None:
        for module in modules:
            vars(module).pop("forward", None)
            if on:
                module.forward = torch.compile(module.forward, **options)

    return switch
