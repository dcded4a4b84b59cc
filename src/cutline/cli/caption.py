"""`cutline caption`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from cutline.cli.options import Device, Fast, ModelFolder, Precision
from cutline.errors import CutlineError, say
from cutline.tables import printable

if TYPE_CHECKING:
    from cutline.inference.captioner import Caption, Captioner


def caption(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Photos, or folders of them.")],
    model: ModelFolder = Path("data/model"),
    prompt: Annotated[str | None, Option(metavar="TEXT", help="Ask a pretrained model for something else.")] = None,
    beam: Annotated[int | None, Option(help="Beam size; 1 is greedy.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    txt: Annotated[bool, Option("--txt", help="Write a.txt beside a.jpg, for each photo that has none.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="With --txt, replace those that are there.")] = False,
    prefix: Annotated[str, Option(metavar="TEXT", help="Put this before every caption.")] = "",
    min_words: Annotated[int | None, Option(metavar="N", help="End no caption sooner.")] = None,
    max_words: Annotated[int | None, Option(metavar="N", help="Shorten a caption that is longer.")] = None,
    shard: Annotated[str, Option(metavar="K/N", help="Caption only the Kth of N shards of the images.")] = "1/1",
    heatmaps: Annotated[Path | None, Option(metavar="DIR", help="Draw where the model looked, into here.")] = None,
    candidates: Annotated[int | None, Option(help="Print this many captions a photo, with log-probabilities.")] = None,
    length_exponent: Annotated[float | None, Option(help="Higher favours longer captions.")] = None,
    block_ngrams: Annotated[int | None, Option(help="Never repeat a run of this many words.")] = None,
    rerank: Annotated[bool, Option("--rerank", help="Let CLIP choose among the beams or samples.")] = False,
    sample: Annotated[bool, Option("--sample", help="Sample in place of beam search.")] = False,
    temperature: Annotated[float | None, Option(help="For --sample.")] = None,
    top_k: Annotated[int | None, Option(help="For --sample; 0 is all words.")] = None,
    top_p: Annotated[float | None, Option(help="For --sample.")] = None,
    seed: Annotated[int | None, Option(help="For --sample.")] = None,
    batch_size: Annotated[int | None, Option(help="Photos at a time.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    fast: Fast = False,
) -> None:
    """Caption photos. A decoding option that is left out takes the model's own value."""
    if as_json and as_csv:
        raise CutlineError("choose one of --json and --csv.")
    if overwrite and not txt:
        raise CutlineError("--overwrite replaces the files of --txt. Give both, or neither.")
    from cutline.inference.folders import Sidecars, select_images
    from cutline.photos.folders import is_unsupported_image

    selection = select_images(paths, shard)
    from tqdm import tqdm

    from cutline.inference.captioner import Captioner
    from cutline.inference.lines import CSV_HEADER, format_truncation_warning, lines, prefixed
    from cutline.kernels.machine import keep_freed_memory

    options: dict[str, Any] = {
        "prompt": prompt,
        "beam_size": beam,
        "candidates": candidates,
        "length_exponent": length_exponent,
        "block_ngrams": block_ngrams,
        "min_words": min_words,
        "max_words": max_words,
        "rerank": rerank or None,
        "sample": sample or None,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "seed": seed,
    }
    given = {name: value for name, value in options.items() if value is not None}
    sidecars = Sidecars.plan(selection.images, overwrite) if txt else Sidecars(overwrite)
    pending = list(sidecars.wanted) if txt else selection.images
    photos = [path for path in pending if not is_unsupported_image(path)]
    errors = sidecars.refused + [
        f"{path}: the {Path(path).suffix} format is not supported. Convert it to PNG or JPEG."
        for path in filter(is_unsupported_image, pending)
    ]
    done, present, failed = 0, sidecars.present, len(errors)
    truncated_images = []
    for reason in errors:
        say(printable(f"error: {reason}"))
    keep_freed_memory()
    given["batch_size"], style = batch_size, "json" if as_json else "csv" if as_csv else "text"
    results = _results(Captioner.load(model, device, precision, fast), photos, heatmaps, given) if photos else iter(())
    with tqdm(results, total=len(photos), unit="photo", disable=True if len(photos) < 2 else None, leave=False) as bar:
        for photo, found in bar:
            try:
                if isinstance(found, CutlineError):
                    raise found
                result = prefixed(found, prefix)
                if txt and not sidecars.write(photo, result.text):
                    present += 1
                    continue
            except CutlineError as error:
                failed += 1
                tqdm.write(printable(f"error: {error}"), file=sys.stderr)
                continue
            header = [CSV_HEADER] * (as_csv and not done)
            tqdm.write("\n".join(header + lines(photo, result, style, (candidates or 1) > 1)))
            sys.stdout.flush()
            done += 1
            if result.truncated:
                truncated_images.append(photo)
    if truncated_images:
        say(format_truncation_warning(truncated_images, done))
    skipped = {"masks": selection.mask_count, "originals of converted images": selection.original_count}
    if txt or failed or any(skipped.values()):
        counts = [f"{done:,} captioned"]
        if txt:
            counts.append(f"{present:,} already had a .txt")
        counts += [f"{count:,} skipped as {reason}" for reason, count in skipped.items() if count]
        say(f"{', '.join(counts)}, {failed:,} failed.")
    if failed:
        raise Exit(1)


def _results(
    captioner: "Captioner", photos: list[str], heatmaps: Path | None, options: dict[str, Any]
) -> Iterator[tuple[str, "Caption | CutlineError"]]:
    """Each photo with its result, once its heatmaps are drawn."""
    if heatmaps:
        if not captioner.maps_from:
            raise CutlineError("this export has no attention and no gradients. Draw heatmaps with the original model.")
        from cutline.report.heatmaps import file_name, save_heatmaps

        # Earlier heatmaps may be among the photos.
        taken = {Path(photo).name.lower() for photo in photos if Path(photo).parent.resolve() == heatmaps.resolve()}
    for photo, result in zip(photos, captioner.stream(photos, attention=bool(heatmaps), **options), strict=True):
        if heatmaps and not isinstance(result, CutlineError) and result.attention is not None:
            path = heatmaps / file_name(photo, taken, heatmaps)
            save_heatmaps(path, photo, result, captioner.maps_from == "gradient")
        yield photo, result
