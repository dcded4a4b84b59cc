"""`cutline compare`."""

import json
import tempfile
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cutline.cli import options
from cutline.errors import CutlineError, say
from cutline.scoring.context import ComparisonContext
from cutline.tables import Bold, Format, printable, render, table

if TYPE_CHECKING:
    from cutline.scoring.duel import Duel


def compare(
    a: Annotated[str, Argument(help="A row of `cutline runs`, a git revision, `workspace`, or files of predictions.")],
    b: Annotated[str, Argument(help="Likewise. Several seeds of a system have commas between them.")],
    references: Annotated[Path | None, Argument(help="Needed where A and B are files.")] = None,
    as_json: options.AsJson = False,
    format: options.TableFormat = "table",
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with both side by side.")] = None,
    photos: Annotated[Path | None, Option(metavar="DIR", help="For --html, if they are not the project's.")] = None,
    scores: options.Scores = None,
    examples: Annotated[int, Option(min=0, help="Photos to list that gained most, and that lost most.")] = 5,
    subset: options.Subset = False,
    meteor: options.Meteor = True,
    spice: options.Spice = False,
    clipscore: options.ClipScore = None,
    chair: options.Chair = None,
    chair_words: options.ChairWords = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Column = None,
    image_column: options.Column = None,
    caption_column: options.Column = None,
) -> None:
    """Compare two systems, with intervals and a paired test over photos and seeds."""
    from cutline.project.runtime import current_runtime, photo_paths
    from cutline.scoring.duel import Duel
    from cutline.scoring.metrics import evaluate
    from cutline.scoring.systems import read_systems, score_settings
    from cutline.sources.columns import FileSettings

    if html:
        from cutline.report.comparison import require_replaceable, write_comparison

        require_replaceable(html)
    runtime = current_runtime()
    file = FileSettings(encoding=encoding, sheet=sheet, image_column=image_column, caption_column=caption_column)
    settings = score_settings(meteor, spice, clipscore, chair, chair_words, runtime)
    with tempfile.TemporaryDirectory() as scratch:
        if references is None:
            files, in_a, references, context = _files_of_runs(a, b, scores, Path(scratch))
        else:
            first, second = ([Path(name)] if Path(name).exists() else [*map(Path, name.split(","))] for name in (a, b))
            files, in_a, context = first + second, len(first), ComparisonContext(references.name)
        systems = read_systems(files, references, file, subset, photos or clipscore, chair)
    duel = Duel.of((a, b), systems, evaluate(systems, settings, runtime), in_a)
    if html:
        paths = systems[0].paths or (photo_paths(systems[0].ids) if context.split else [])
        if not any(paths):
            say("The page has no pictures. --photos DIR adds them.")
        write_comparison(html, duel, context, paths)
        say(f"Wrote {html}.")
    print(_as_json(duel, context, examples) if as_json else _as_text(duel, context, examples, format))


def _files_of_runs(
    a: str, b: str, scores: str | None, output_directory: Path
) -> tuple[list[Path], int, Path, ComparisonContext]:
    """The predictions of A's runs and then of B's, how many are A's, their references, and their context."""
    from cutline.project.runs import copy_predictions, finished_runs
    from cutline.project.variants import find, group, list_differences

    if any(Path(part).is_file() for name in (a, b) for part in (name, *name.split(","))):
        raise CutlineError("to compare files of predictions, give the references as a third argument.")
    known = group(finished_runs())
    first, second = find(a, known), find(b, known)
    runs = [(run, variant.get_scores_name(scores)) for variant in (first, second) for run in variant.runs]
    files, references = copy_predictions(runs, output_directory)
    split, _, first_decoding = first.get_scores_name(scores).partition("-")
    decodings = first_decoding, second.get_scores_name(scores).partition("-")[2]
    context = ComparisonContext(first.runs[0].settings["dataset"], split, decodings, list_differences(first, second))
    say(f"A is {a}, and B is {b}.")
    return files, len(first.runs), references, context


def _as_json(duel: "Duel", context: ComparisonContext, examples: int) -> str:
    metrics = {name: asdict(comparison) for name, comparison in duel.comparisons.items()}
    counts = {"photos": len(duel.changes), "runs": dict(zip("ab", map(len, duel.systems), strict=True))}
    return json.dumps(counts | asdict(context) | {"verdict": duel.verdict, "metrics": metrics, **duel.movers(examples)})


def _as_text(duel: "Duel", context: ComparisonContext, examples: int, format: Format) -> str:
    if format == "csv":
        header = [f"{part}{end}" for part in ("A", "B", "difference") for end in ("", " low", " high")]
        figures = [
            [name, *(x for estimate in (c.a, c.b, c.difference) for x in asdict(estimate).values()), c.p_value]
            for name, c in duel.comparisons.items()
        ]
        return render([["Metric", *header, "p"], *figures], format, "")
    rows = []
    for name, c in duel.comparisons.items():
        sides = [Bold(f"{x}") if side == duel.winner(name) else f"{x}" for side, x in enumerate((c.a, c.b))]
        rows.append((name, *sides, f"{c.difference:+}", f"{c.p_value:.4f}"))
    if format != "table":
        caption = f"{duel.verdict} {context.describe()} {duel.method}"
        return render([("Metric", *duel.names, "Difference", "p"), *rows], format, caption)
    parts = [f"{printable(context.describe())}\n{duel.method}"]
    if context.differences:
        parts.append(
            table([("Differs in", "A", "B"), *((key, *values) for key, values in context.differences.items())])
        )
    parts.append(table([("Metric", "A", "B", "B - A", "p"), *rows]))
    for title, items in duel.movers(examples).items():
        lines: list[tuple[str, ...]] = []
        for item in items:
            captions = [f"{side}: {caption}" for side in "AB" for caption in item[side.lower()].split("\n")]
            lines += zip_longest([item["image_id"]], [f"{item['CIDEr']:+.2f}"], captions, fillvalue="")
        if lines:
            parts.append(table([(f"{title.capitalize()} most", "CIDEr", "Captions"), *lines]))
    return "\n\n".join([*parts, table([[duel.verdict]])])
