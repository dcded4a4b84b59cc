"""Run the cases, print a table and write the ratios."""

import argparse
import gc
import platform
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks import inference, photos, reward, service, shapes, smolvlm, training
from benchmarks.timing import Race, matrix_rate
from cutline.files import read_json, write_json
from cutline.kernels.machine import Machine, keep_freed_memory
from cutline.runtime import Runtime
from cutline.tables import table


def hardware(machine: Machine) -> str:
    if machine.gpu:
        return torch.cuda.get_device_name(machine.device)
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{name[1] if name else platform.processor()}, {torch.get_num_threads()} threads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="Cases to run; then nothing is written.")
    parser.add_argument("--write", action="store_true", help="Replace these cases' rows in the results.")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    arguments = parser.parse_args()
    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    machine = Machine(Runtime(device=arguments.device))
    batch, search_batch, tuning_batch, stored = (64, 512, 64, 32768) if machine.gpu else (16, 32, 8, 96)
    races: dict[str, Callable[[], Race]] = {
        "train": lambda: training.train(machine, batch),
        "finetune": lambda: training.finetune(machine, tuning_batch),
        "reinforce": lambda: training.reinforce(machine, batch),
        "beam5_single": lambda: inference.search(machine, 1, 5),
        "beam5_batch": lambda: inference.search(machine, search_batch, 5),
        "greedy_batch": lambda: inference.search(machine, search_batch, 1),
        "caption_single": lambda: inference.caption(machine, 1),
        "caption_batch": lambda: inference.caption(machine, 128 if machine.gpu else 16),
        "features": lambda: photos.features(machine, stored),
        "cold_start": lambda: inference.cold_start(machine),
        "service": lambda: service.service(machine, 1024 if machine.gpu else 64),
        "reward": reward.reward,
        "smolvlm_train_one": lambda: smolvlm.train(machine, 16 if machine.gpu else 4, 1),
        "smolvlm_train_five": lambda: smolvlm.train(machine, 16 if machine.gpu else 4, 5),
        "smolvlm_caption": lambda: smolvlm.caption(machine, 1),
    }
    limits = {"train": (batch, shapes.training_operations), "finetune": (tuning_batch, shapes.finetuning_operations)}

    path, rate = Path(__file__).with_name("results-gpu.json" if machine.gpu else "results.json"), matrix_rate(machine)
    results: dict[str, Any] = read_json(path) if arguments.write and path.exists() else {}
    details: dict[str, Any] = results.setdefault("details", {})
    results["machine"] = {
        "hardware": hardware(machine),
        "precision": machine.precision,
        "matrix_gflops": round(rate / 1e9),
        "jpegs_per_core_second": photos.jpegs_per_core_second(),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
    }
    for name in arguments.only or races:
        print(name, flush=True)
        torch.manual_seed(0)
        torch.compiler.reset()
        race = races[name]()
        results[name], details[name] = race.ratio, race.summary()
        print(f"  ratio: {race.ratio}, {race.summary()}", flush=True)
        if name in limits:
            size, operations = limits[name]
            steps = [shapes.batch_of(torch.empty(size), captions) for captions in training.steps_of(size)]
            per_caption = statistics.mean(operations(step) / step.total_captions for step in steps)
            results[f"{name}_share_of_limit"] = round(statistics.median(race.ours) * per_caption / rate, 2)
        if arguments.write or not arguments.only:
            write_json(path, results)
        gc.collect()
    rows = [(name, *row.values(), results[name]) for name, row in details.items()]
    print(table([("Case", "Unit", "Cutline", "Peer", "Peer's name", "Range", "Without fast", "Ratio"), *rows]))
    print(results["machine"], {key: value for key, value in results.items() if key.endswith("_limit")})


if __name__ == "__main__":
    main()
