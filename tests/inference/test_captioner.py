import shutil

import numpy as np
import pytest
from helpers import configure, run_stages, save_pictures
from PIL import Image

from cutline import Captioner, CutlineError
from cutline.files import read_json


@pytest.fixture(scope="module")
def captioner(project):
    return Captioner.load(project / "data/model", "cpu", "float32")


@pytest.mark.parametrize(("name", "beam_size"), [("greedy", 1), ("beam3", 3)])
def test_python_gives_the_pipelines_captions(project, captioner, scenes, name, beam_size):
    expected = [item["caption"] for item in read_json(project / f"data/predictions/val-{name}.json")]
    assert [caption.text for caption in captioner.caption(scenes, beam_size, batch_size=3)] == expected


def test_python_gives_the_pipelines_samples_and_candidates(project, captioner, scenes, tmp_path):
    copy = configure(shutil.copytree(project, tmp_path / "copy"), "decode.sample=true", "decode.candidates=3")
    predictions = read_json(run_stages(copy, "decode", "decode") / "data/predictions/val-sample.json")
    expected = [[candidate["caption"] for candidate in item["candidates"]] for item in predictions]
    assert [[c.text for c in r.candidates] for r in captioner.caption(scenes, sample=True, candidates=3)] == expected


def test_paths_bytes_and_images_give_the_same_result(captioner, scenes):
    image = Image.open(scenes[0])
    first, *rest = captioner.caption([scenes[0], str(scenes[0]), scenes[0].read_bytes(), image, image])
    assert {caption.text for caption in rest} == {first.text} == {" ".join(first.words)}
    assert first.attention.shape == (len(first.words), 3, 3)
    np.testing.assert_allclose(rest[-1].attention, first.attention, atol=1e-4)
    assert first.log_probability < 0
    assert captioner.caption([]) == []
    assert captioner.caption(scenes[0])[0].text == first.text


@pytest.mark.parametrize(
    ("photos", "options", "message"),
    [
        (["no.jpg"], {}, "no.jpg: No such file"),
        ([3], {}, "not a int"),
        ([], {"beam_size": 0}, "beam_size"),
        ([], {"topk": 3}, "top_k"),
    ],
)
def test_bad_arguments_are_named(captioner, photos, options, message):
    with pytest.raises(CutlineError, match=message):
        captioner.caption(photos, **options)


def test_a_model_is_a_start_for_new_words_but_is_never_scored_on_its_own_photos(project, tmp_path):
    save_pictures(tmp_path / "photos", names := [f"{number}.png" for number in range(20)])
    (tmp_path / "photos/captions.csv").write_text("image,caption\n" + "".join(f"{n},ein roter Kreis\n" for n in names))
    start = [f"train.init_from={project / 'data/model'}", "finetune.epochs=0", "reinforce.epochs=0"]
    own = configure(tmp_path / "own", *start, "dataset=custom", f"data_dir={tmp_path / 'photos'}", "train.epochs=25")
    run_stages(own, last="decode")
    old, new = (read_json(folder / "data/model/vocab.json")["words"] for folder in (project, own))
    assert new == [*old, "ein", "kreis", "roter"]
    assert read_json(own / "data/predictions/val-greedy.json")[0]["caption"] == "ein roter kreis"

    for number, name in enumerate(names):
        shutil.copy(project / f"data/source/images/train-{number:05}.png", tmp_path / "photos" / name)
    with pytest.raises(SystemExit, match=r"was trained on \d+ of the photos that it would be scored on"):
        run_stages(own)
