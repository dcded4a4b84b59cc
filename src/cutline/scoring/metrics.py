"""The standard metrics, each as per-photo statistics and a formula, so that any resample can be scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cutline.errors import CutlineError, require_extra, say
from cutline.runtime import Runtime
from cutline.scoring.chair import Chair, word_list
from cutline.scoring.java import java_version
from cutline.scoring.meteor import meteor, meteor_statistics
from cutline.scoring.names import ORDER
from cutline.scoring.references import References, bleu
from cutline.scoring.rouge import rouge_l
from cutline.settings import Settings
from cutline.text.language import is_english
from cutline.text.treebank import tokenize

NO_JAVA = "METEOR is left out: it needs Java, which is not installed. The other scores do not depend on it."


class ScoreSettings(Settings):
    meteor: bool = True
    spice: bool = False
    clipscore: bool = False
    chair: bool = True
    chair_words: str | None = None

    def check(self) -> None:
        """Refuse, before any work, what `evaluate` could not do."""
        if self.spice:
            from cutline.scoring.spice import require_java

            require_java()
        if self.clipscore:
            require_extra("clip", "open_clip")
        if self.chair_words and not Path(self.chair_words).is_file():
            raise CutlineError(f"CHAIR's word list, {self.chair_words}, is not a file.")


@dataclass(frozen=True)
class Metric:
    statistics: np.ndarray  # (photos, k), which add up over photos.
    formula: Callable[[np.ndarray], np.ndarray]  # From summed statistics (..., k) to scores (...).

    @classmethod
    def mean_of(cls, scores: Sequence[float] | np.ndarray) -> "Metric":
        return cls(np.column_stack([scores, np.ones(len(scores))]), lambda totals: totals[..., 0] / totals[..., 1])

    @property
    def value(self) -> float:
        return float(self.formula(self.statistics.sum(0)))

    @property
    def by_photo(self) -> np.ndarray:
        return self.formula(self.statistics)


@dataclass(frozen=True)
class System:
    """One caption for each of some photos, beside their references."""

    ids: list[str]
    captions: list[str]
    references: list[list[str]]
    paths: Sequence[str] = ()  # Of the photos, which only CLIPScore needs.
    objects: Sequence[Sequence[str]] = ()  # In each photo, which only CHAIR needs.
    file_names: Sequence[str] = ()  # As the references give them, for the comparison page's search.


def evaluate(systems: Sequence[System], settings: ScoreSettings, runtime: Runtime) -> list[dict[str, Metric]]:
    """The metrics of each system. Java starts once for all of them."""
    if any(len(system.ids) < 2 for system in systems):
        raise CutlineError("CIDEr needs at least two photos: for a single one it is always 0.")
    results = []
    pairs: list[tuple[list[str], list[list[str]]]] = []
    for system in systems:
        captions = [tokenize(caption) for caption in system.captions]
        references = [[tokenize(reference) for reference in group] for group in system.references]
        prepared = References(references)
        statistics = prepared.bleu_statistics(captions)
        result = {f"BLEU-{order}": Metric(statistics, partial(bleu, order=order)) for order in (1, 2, 3, 4)}
        result["ROUGE-L"] = Metric.mean_of([*map(rouge_l, captions, references)])
        result["CIDEr"] = Metric.mean_of(prepared.cider(captions))
        results.append(result)
        pairs += zip(captions, references, strict=True)

    if not is_english(reference for group in systems[0].references for reference in group):
        if settings.meteor or settings.spice or settings.clipscore or systems[0].objects:
            say("These captions are not English, so METEOR, SPICE, CLIPScore and CHAIR are left out.")
        return results
    if settings.chair and systems[0].objects:
        _add_chair(systems, results, settings, runtime)
    if settings.clipscore:
        _add_clipscores(systems, results, runtime)
    bounds = np.cumsum([len(system.ids) for system in systems])[:-1]
    if settings.spice:
        from cutline.scoring.spice import spice

        for result, scores in zip(results, np.split(spice(pairs, runtime.cache), bounds), strict=True):
            result["SPICE"] = Metric.mean_of(scores)
    if settings.meteor and not java_version():
        say(NO_JAVA)
    elif settings.meteor:
        for result, statistics in zip(results, np.split(meteor_statistics(pairs), bounds), strict=True):
            result["METEOR"] = Metric(statistics, meteor)
    return results


def _add_clipscores(systems: Sequence[System], results: list[dict[str, Metric]], runtime: Runtime) -> None:
    from cutline.kernels.machine import Machine
    from cutline.models.clip import Clip
    from cutline.scoring.clipscore import ClipScorer

    clip, scorers = Clip(Machine(runtime)), {}
    for system, result in zip(systems, results, strict=True):
        if (photos := tuple(system.paths)) not in scorers:
            scorers[photos] = ClipScorer(clip, photos, system.references)
        result["CLIPScore"], result["RefCLIPScore"] = map(Metric.mean_of, scorers[photos](system.captions))


def _add_chair(
    systems: Sequence[System], results: list[dict[str, Metric]], settings: ScoreSettings, runtime: Runtime
) -> None:
    """CHAIRs is the share of captions that invent an object, and CHAIRi the share of mentions that are invented."""
    try:
        words = word_list(settings.chair_words, runtime.cache)
    except CutlineError as error:  # A machine with no network still gets the other scores.
        return say(f"CHAIR is left out: {error}")
    chair = Chair(words)
    for system, result in zip(systems, results, strict=True):
        counts = chair.statistics(system.captions, system.references, system.objects)
        result["CHAIRs"] = Metric.mean_of(counts[:, 0] > 0)
        result["CHAIRi"] = Metric(counts, lambda totals: totals[..., 0] / np.maximum(totals[..., 1], 1))


def values(metrics: Mapping[str, Metric]) -> dict[str, float]:
    """The contents of a scores file."""
    return {name: round(metrics[name].value, 6) for name in ORDER if name in metrics}
