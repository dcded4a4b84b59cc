"""Write the learning curves for `dvc plots`, and the run's report as one HTML file."""

from pathlib import Path

from cutline.files import read_json
from cutline.models.record import Record
from cutline.project import repeat
from cutline.project.paths import CAPTIONS, NO_MODEL, read_photos
from cutline.project.stage import run
from cutline.report.page import Results, write_report
from cutline.report.plots import write_curves
from cutline.report.settings import ReportSettings
from cutline.runtime import Runtime
from cutline.settings import Params

CHOICES = ("dataset", "encoder", "decoder")
SECTIONS = (
    *("limit", "train_limit", "seed", "vocab", "features", "train", "finetune", "reinforce"),
    *("decode", "score", "heatmaps", "report"),
)


def main(params: Params, runtime: Runtime) -> None:
    model, start = Path("data/model"), params.get("train.init_from", str)
    write_curves(Path("metrics/curves.csv"), Record.read(model).epochs)
    settings = {key: params.get(key, object) for key in (*CHOICES, *SECTIONS)}
    settings |= {f"{key}s": dict([params.choice(key)]) for key in CHOICES}
    relative_images = read_photos()
    results = Results(
        settings,
        started_from=None if Path(start) == NO_MODEL else start,
        commit=repeat.describe_commit(),
        changed_code=repeat.list_changed_code(),
        versions=repeat.get_versions(),
        command=repeat.command(settings),
        model=model,
        statistics=read_json(Path("data/statistics.json")),
        vocabulary=read_json(Path("data/vocab.json")),
        evaluation=read_json(Path("data/evaluation.json")),
        details=read_json(Path("metrics/details.json")),
        speeds=read_json(Path("metrics/speed.json")),
        photos=read_photos(params),
        file_names=dict(zip(relative_images.ids, relative_images.paths, strict=True)),
        captions=CAPTIONS,
        predictions=Path("data/predictions"),
        heatmaps={Path("data/heatmaps", drawn["file"]): drawn for drawn in read_json(Path("data/heatmaps.json"))},
    )
    write_report(Path("data/report.html"), results, params.get("report", ReportSettings))


if __name__ == "__main__":
    run(main)
