"""Runs that differ only by their seed, as one variant; and the table of a project's variants."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import mean, stdev
from typing import Any

from cutline.errors import CutlineError, say
from cutline.project.recipes import OLD_DEFAULTS, TABLES, leaves, recipe_text
from cutline.project.runs import Run, finished_runs, list_unrestorable, read_run, require_finished
from cutline.scoring.names import LOWER_IS_BETTER
from cutline.search.decoding import DecodeSettings, Decoding
from cutline.settings import load_yaml, unknown
from cutline.tables import Bold, Format, render

CHOICES = ("dataset", "encoder", "decoder")
USUAL_METRICS = ("BLEU-1", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "SPICE", "CLIPScore", "CHAIRs")
SEEDED = re.compile(r"(.+)-seed\d+(@\w+)?")  # As `cutline seeds` names its runs, and `experiments` qualifies them.


@dataclass(frozen=True)
class Variant:
    name: str
    runs: list[Run]

    def get_scores_name(self, requested: str | None) -> str:
        """`requested`, or else the validation scores of the decoding that the saved model uses."""
        if requested:
            return requested
        settings = DecodeSettings(beam_sizes=_complete_settings(self.runs[0])["decode.beam_sizes"])
        return f"val-{Decoding.model_validate(settings.carried()).name}"

    def values(self, scores: str | None, metric: str) -> list[float]:
        name = self.get_scores_name(scores)
        return [run.scores[name][metric] for run in self.runs if metric in run.scores.get(name, ())]


@cache
def _load_defaults() -> dict[tuple[str, ...], Any]:
    return dict(leaves(load_yaml(recipe_text("default"), "default")))


def _complete_settings(run: Run) -> dict[str, Any]:
    """The run's settings. One that was added after it ran has the value that `cutline update` gives a project."""
    entries = {(f"{key}s", run.settings.get(key)) for key in ("dataset", "decoder")}  # An encoder's is never extended.
    defaults = {
        ".".join(key): value for key, value in _load_defaults().items() if key[0] not in TABLES or key[:2] in entries
    }
    return defaults | OLD_DEFAULTS | run.settings


def _identity(run: Run) -> str:
    """Where the data lies does not matter, and what it holds does."""
    settings = {key: repr(value) for key, value in _complete_settings(run).items() if key not in ("seed", "data_dir")}
    return repr((sorted(settings.items()), run.data, run.code))


def group(runs: Sequence[Run]) -> list[Variant]:
    """A variant has the name that `cutline seeds` gave it, or else the names of its runs with commas between."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(_identity(run), []).append(run)
    stems = [
        [match.expand(r"\1\2") for run in members if (match := SEEDED.fullmatch(run.name))]
        for members in groups.values()
    ]
    uses = Counter(
        name
        for members, names in zip(groups.values(), stems, strict=True)
        for name in {*names, *(run.name for run in members)}
    )
    variants = []
    for members, names in zip(groups.values(), stems, strict=True):
        # A run may be there twice, as an experiment and as a commit.
        distinct = [*{repr((run.settings.get("seed"), run.scores)): run for run in reversed(members)}.values()]
        distinct.sort(key=lambda run: run.settings.get("seed", 0))
        name = next((name for name in names if uses[name] == 1), ",".join(run.name for run in distinct))
        variants.append(Variant(name, distinct))
    return variants


def find(name: str, known: Sequence[Variant]) -> Variant:
    """A variant of `known`; or an experiment, a git revision or `workspace`; or several with commas between."""
    for variant in known:
        if variant.name == name:
            return variant
    runs = [read_run(part, [variant.name for variant in known]) for part in name.split(",")]
    for run in runs:
        require_finished(run)
    if len(variants := group(runs)) > 1:
        raise CutlineError(f"the runs {name} differ in more than their seed. `cutline runs` shows how.")
    return Variant(name, variants[0].runs)


def runs_table(names: Sequence[str], scores: str | None, metrics: Sequence[str], format: Format) -> str:
    variants = group(finished_runs())
    variants = [find(name, variants) for name in names] or variants
    if not variants:
        raise CutlineError("there are no scores yet. Run `dvc repro` first.")
    runs = [run for variant in variants for run in variant.runs]
    scores_names = [variant.get_scores_name(scores) for variant in variants]
    present = {
        metric
        for variant, name in zip(variants, scores_names, strict=True)
        for run in variant.runs
        for metric in run.scores.get(name, ())
    }
    if not present:
        raise unknown("scores file", scores_names[0], sorted({name for run in runs for name in run.scores}))
    if absent := [metric for metric in metrics if metric not in present]:
        raise unknown("metric", absent[0], sorted(present))
    if unrestorable := list_unrestorable(runs):
        say(
            f"These runs cannot be restored, as DVC's cache lacks their outputs: {', '.join(unrestorable)}. "
            "`dvc gc` deletes outputs; `dvc exp pull` and `dvc fetch` get them from a remote that has them."
        )
    metrics = metrics or [metric for metric in USUAL_METRICS if metric in present]
    settings = _differences(variants, CHOICES if format == "table" else ())
    best = _best(variants, scores, metrics)
    several = any(len(variant.runs) > 1 for variant in variants)
    scored_on = scores_names[0]
    if len(set(scores_names)) > 1:
        scored_on = "val"
        settings["decoding"] = [name.removeprefix("val-") for name in scores_names]

    rows: list[list[object]] = [[f"Run ({scored_on})" if format == "table" else "Run", *settings]]
    rows += [[v.name, *(column[row] for column in settings.values())] for row, v in enumerate(variants)]
    for metric in metrics:
        rows[0] += [metric, *[f"{metric} sd"] * (several and format == "csv")]
        for row, variant in zip(rows[1:], variants, strict=True):
            values = variant.values(scores, metric)
            figures = [*([mean(values)] if values else []), *([stdev(values)] if len(values) > 1 else [])]
            if format == "csv":
                row += [*(round(figure, 6) for figure in figures), "", ""][: 1 + several]
            else:
                text = " ± ".join(f"{figure:.3f}" for figure in figures) or "-"
                row.append(Bold(text) if (variant.name, metric) in best else text)
    if format == "csv":
        marks = (" ".join(metric for metric in metrics if (variant.name, metric) in best) for variant in variants)
        rows = [[*row, mark] for row, mark in zip(rows, ["best", *marks], strict=True)]
    note = f"Scores on {scored_on}" + ", as the mean ± the standard deviation over seeds" * several + "."
    return render(rows, format, note + " The best are bold." * bool(best and format != "table"))


def list_differences(a: Variant, b: Variant) -> dict[str, tuple[str, str]]:
    """A's and B's value of each setting in which they differ, and of the hashes of their data and code."""
    columns = _differences([a, b], ())
    for key in ("data", "code"):
        columns[key] = [getattr(variant.runs[0], key)[:7] for variant in (a, b)]
    return {key: (str(first), str(second)) for key, (first, second) in columns.items() if first != second}


def _differences(variants: Sequence[Variant], always: Sequence[str]) -> dict[str, list[Any]]:
    """The columns that tell the variants apart."""
    firsts = [variant.runs[0] for variant in variants]
    folders = {run.data: run.settings.get("data_dir") for run in reversed(firsts)}
    settings = [_complete_settings(run) | {"data_dir": folders[run.data]} for run in firsts]
    keys = dict.fromkeys([*CHOICES, *(key for values in settings for key in values if key != "seed")])
    columns = {
        key: [values.get(key, "-") for values in settings]
        for key in keys
        if key in always or len({repr(values[key]) for values in settings if key in values}) > 1
    }
    for key in ("data", "code"):  # Hashes, where the settings alone would show two variants as one.
        rows = [repr([column[row] for column in columns.values()]) for row in range(len(variants))]
        hashes = [getattr(run, key)[:7] for run in firsts]
        if len({*zip(rows, hashes, strict=True)}) > len({*rows}):
            columns[key] = hashes
    seeds = [" ".join(str(run.settings.get("seed")) for run in variant.runs) for variant in variants]
    return columns | ({"seeds": seeds} if len({*" ".join(seeds).split()}) > 1 else {})


def _best(variants: Sequence[Variant], scores: str | None, metrics: Sequence[str]) -> set[tuple[str, str]]:
    """The variants' names with the metrics in which they lead those that were scored on the same references."""
    best = set()
    for metric in metrics:
        for references in {variant.runs[0].references for variant in variants}:
            rivals = [variant for variant in variants if variant.runs[0].references == references]
            means = {v.name: mean(values) for v in rivals if (values := v.values(scores, metric))}
            if len(means) > 1:
                top = (min if metric in LOWER_IS_BETTER else max)(means.values())
                best |= {(name, metric) for name, value in means.items() if value == top}
    return best
