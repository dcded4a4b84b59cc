import contextlib
import shutil
from pathlib import Path

import pytest
from helpers import configure, picture, run_stages

from cutline.project.paths import read_photos
from cutline.settings import Params


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("features", []),
        ("finetune", []),
        ("decode", ["decode.rerank=true"]),
        ("score", ["score.clipscore=true"]),
        ("heatmaps", []),
        ("report", []),
    ],
)
def test_each_stage_that_opens_photos_refuses_a_replaced_one(project, tmp_path, stage, settings):
    copy = configure(shutil.copytree(project, tmp_path / "copy"), *settings)
    with contextlib.chdir(copy):
        for path in read_photos(Params.read(Path("params.yaml"))).split("val").paths:
            assert Path(path).resolve().is_relative_to(copy.resolve())
            picture().save(path)
    with pytest.raises(SystemExit, match=r"val-\d+\.png has changed since `prepare`"):
        run_stages(copy, stage, stage)
