import re
import shutil

import numpy as np
import pytest
import torch
import yaml
from helpers import DECODERS, ROOT, command

from cutline import Captioner, CutlineError
from cutline.files import read_json
from cutline.inference.export import export_model
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model
from cutline.models.manifest import pass_on
from cutline.models.record import Record
from cutline.photos.pixels import load_pixels
from cutline.project.recipes import recipe_text
from cutline.text.vocabulary import load_tokenizer

FIXTURES = ROOT / "tests/fixtures/format1"
DECODING = {"length_exponent": 1.2}


@pytest.fixture(scope="module", params=DECODERS)
def pair(request, tmp_path_factory):
    pass_on(FIXTURES / request.param, model := tmp_path_factory.mktemp("model") / request.param, decoding=DECODING)
    export_model(model, out := tmp_path_factory.mktemp("export"), int8=False)
    return model, out


@pytest.mark.parametrize(("count", "options"), [(1, {"beam_size": 1}), (7, {"beam_size": 4}), (5, {"sample": True})])
def test_an_export_gives_the_same_captions_at_any_batch_size_and_length(pair, scenes, count, options):
    model, export = (Captioner.load(folder, "cpu", "float32").caption(scenes[:count], **options) for folder in pair)
    assert [caption.text for caption in export] == [caption.text for caption in model]
    if pair[0].name != "lstm":
        np.testing.assert_allclose(export[0].attention, model[0].attention, atol=1e-3)


def test_an_export_keeps_the_models_decoding(pair):
    assert Captioner.load(pair[1]).decoding.length_exponent == 1.2


def test_an_export_keeps_the_record_of_its_training_images(tmp_path, monkeypatch):
    for name in ("_export_encoder", "_export_decoder"):  # The graphs take seconds, and other tests cover them.
        monkeypatch.setattr(f"cutline.inference.export.{name}", lambda *arguments: None)
    export_model(source := ROOT / "tests/fixtures/format2/model", tmp_path)
    stored, expected = read_json(tmp_path / "training.json"), Record.read(source)
    assert "signatures" not in stored
    assert (stored["photos"], stored["perceptual_hashes"]) == (expected.photos, expected.perceptual_hashes)


def test_the_documented_example_needs_no_torch(pair, scenes, tmp_path):
    (example,) = re.findall(r"```python\n(import json.*?)```", (ROOT / "docs/using.md").read_text("utf-8"), re.S)
    shutil.copytree(pair[1], tmp_path / "export")
    shutil.copy(scenes[0], tmp_path / "photo.jpg")
    printed = command("python", "-c", f"import sys; sys.modules['torch'] = None\n{example}", cwd=tmp_path).stdout
    assert printed.strip() == Captioner.load(pair[0], "cpu", "float32").caption(scenes[:1], 1)[0].text
    assert str(ROOT).encode() not in (pair[1] / "step.onnx").read_bytes()


def test_an_int8_export_captions_nearly_as_the_model_does(tmp_path, scenes):
    export_model(FIXTURES / "transformer", tmp_path, int8=True)
    exact, rough = (
        Captioner.load(f, "cpu", "float32").caption(scenes, 1) for f in (FIXTURES / "transformer", tmp_path)
    )
    assert np.median([abs(a.log_probability - b.log_probability) for a, b in zip(exact, rough, strict=True)]) < 0.3


def int8_export(folder, entry):
    """The encoder, and its export's."""
    encoder = create_encoder(entry).requires_grad_(False)
    encoder.save(folder)
    vocabulary = load_tokenizer(FIXTURES / "lstm/vocab.json")
    model = Model.create("lstm", {"embedding": 8, "width": 8, "dropout": 0.0}, vocabulary, folder)
    model.save(folder / "model", Record())
    export_model(folder / "model", folder / "export", int8=True)
    return encoder, Captioner.load(folder / "export").encoder


def pixels_of(paths, size):
    return torch.from_numpy(np.stack([load_pixels(path, size) for path in paths]))


def test_int8_is_near_and_does_not_depend_on_the_batch(tmp_path, scenes):
    small = {"embed_dim": 64, "depth": 2, "num_heads": 2}
    entry = EncoderSettings(
        backbone="vit_base_patch16_siglip_224", pretrained=False, size=64, pooled=True, options=small
    )
    (exact, rough), pixels = int8_export(tmp_path, entry), pixels_of(scenes[:5], 64)
    assert 1e-4 < (rough(pixels) - exact(pixels)).norm() / exact(pixels).norm() < 0.03
    torch.testing.assert_close(rough(pixels[3:4]), rough(pixels)[3:4], atol=1e-3, rtol=0)


def test_int8_survives_the_outliers_of_real_clip(tmp_path, real_data):
    entry = EncoderSettings(**yaml.safe_load(recipe_text("default"))["encoders"]["clip"])
    exact, rough = int8_export(tmp_path, entry)
    pixels = pixels_of(sorted((real_data / "coco2017-tiny").rglob("*.jpg"))[:4], 224)
    assert (rough(pixels) - exact(pixels)).norm() / exact(pixels).norm() < 0.1


def test_int8_leaves_a_cnn_in_float32_and_says_so(tmp_path, scenes, capsys):
    exact, rough = int8_export(tmp_path, EncoderSettings(backbone="scratch", size=64))
    assert "the export is in float32" in capsys.readouterr().err
    torch.testing.assert_close(rough(pixels := pixels_of(scenes[:3], 64)), exact(pixels), atol=1e-3, rtol=0)


def test_an_export_of_format_1_still_opens_and_gives_its_captions():
    expected = read_json(FIXTURES / "captions.json")["transformer"]
    captions = Captioner.load(FIXTURES / "export").caption([FIXTURES / name for name in expected])
    assert [caption.text for caption in captions] == list(expected.values())


def test_an_export_overwrites_nothing(pair):
    with pytest.raises(CutlineError, match="not empty"):
        export_model(*pair, int8=False)
