import shutil

import pytest
import torch
from helpers import DECODERS, ROOT, configure, pack, run_stages, vocabulary_of

from cutline import Captioner, CutlineError
from cutline.files import read_json, write_json
from cutline.models.encoders.scratch import ScratchCNN
from cutline.models.folder import Model
from cutline.models.manifest import pass_on


@pytest.fixture
def model(project, tmp_path):
    return shutil.copytree(project / "data/model", tmp_path / "moved")


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_model_of_format_1_still_opens_and_gives_its_captions(decoder):
    fixtures = ROOT / "tests/fixtures/format1"
    expected = read_json(fixtures / "captions.json")[decoder]
    captions = Captioner.load(fixtures / decoder, precision="float32").caption([fixtures / name for name in expected])
    assert [caption.text for caption in captions] == list(expected.values())


@pytest.mark.parametrize("name", ["model", "ensemble", "export"])
def test_a_model_of_format_2_still_opens_and_gives_its_captions(name):
    fixtures = ROOT / "tests/fixtures/format2"
    expected = read_json(fixtures / "captions.json")[name]
    captions = Captioner.load(fixtures / name, "cpu", "float32").caption([fixtures / image for image in expected])
    assert [caption.text for caption in captions] == list(expected.values())


@pytest.mark.parametrize(
    "edit",
    [
        lambda fields: fields["settings"].update(heads=4),
        lambda fields: fields["decoding"].update(block_ngrams=0),
        lambda fields: fields["sha256"].clear(),
        lambda fields: fields.pop("checksum"),
        lambda fields: fields.update(format=2),
    ],
)
def test_an_edited_manifest_is_refused_and_a_reformatted_one_is_not(tmp_path, edit):
    pass_on(ROOT / "tests/fixtures/format2/model", tmp_path)
    fields = dict(reversed(read_json(tmp_path / "model.json").items()))
    write_json(tmp_path / "model.json", fields, indent=None)
    Model.load(tmp_path)
    edit(fields)
    write_json(tmp_path / "model.json", fields)
    with pytest.raises(CutlineError, match=r"model\.json is damaged or was edited"):
        Model.load(tmp_path)


def test_a_moved_model_needs_no_network_and_no_pickle(model, project, scenes, monkeypatch):
    expected = Captioner.load(project / "data/model").caption(scenes)
    for forbidden in ("socket.socket.connect", "torch.load", "pickle.load"):
        monkeypatch.setattr(forbidden, None)
    assert Captioner.load(model).caption(scenes) == expected


def test_another_vocabulary_of_the_same_size_is_refused_even_without_checksums(tmp_path):
    model = shutil.copytree(ROOT / "tests/fixtures/format1/lstm", tmp_path / "model")
    vocabulary = read_json(model / "vocab.json")
    vocabulary["words"][4:] = vocabulary["words"][:3:-1]
    write_json(model / "vocab.json", vocabulary)
    with pytest.raises(CutlineError, match="another vocabulary"):
        Captioner.load(model)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", '{"format": 99}', "Upgrade Cutline"),
        ("model.json", "[", "not valid JSON"),
        ("decoder.safetensors", "junk", "damaged"),
        ("vocab.json", '{"words": ["a"], "max_words": 3}', "vocab.json is damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, name, content, message):
    (model / name).write_text(content)
    with pytest.raises(CutlineError, match=message):
        Captioner.load(model)


@pytest.mark.parametrize("name", ["encoder.safetensors", "decoder.safetensors"])
def test_weights_with_a_damaged_block_are_refused(model, name):
    with (model / name).open("rb+") as file:
        file.seek(-4096, 2)
        file.write(bytes(512))
    with pytest.raises(CutlineError, match=f"{name} is damaged"):
        Captioner.load(model)


def test_a_model_carries_the_decoding_that_was_scored(project, scenes, tmp_path):
    settings = "decode.length_exponent=5", "decode.block_ngrams=2", "decode.beam_sizes=[1,4]"
    copy = run_stages(configure(shutil.copytree(project, tmp_path / "copy"), *settings), "package", "decode")
    scored = [item["caption"] for item in read_json(copy / "data/predictions/val-beam4.json")]
    captioner = Captioner.load(copy / "data/model", precision="float32")
    assert [caption.text for caption in captioner.caption(scenes)] == scored
    assert [caption.text for caption in captioner.caption(scenes, length_exponent=0, block_ngrams=0)] != scored


@pytest.mark.parametrize("name", DECODERS)
def test_a_larger_vocabulary_keeps_what_the_model_knew(project, name):
    old = Model.create(name, DECODERS[name], vocabulary_of("a b"), project / "data/encoder")
    new = old.extended(vocabulary_of("a b c d", max_words=30))
    features, captions = torch.randn(1, 9, 512), pack([[[4, 5, 2]]])
    before, after = (m.decoder(captions, *m.decoder.prepare(features))[0] for m in (old, new))
    assert after.shape == (3, 8)
    torch.testing.assert_close(after[:, :6], before)


def test_the_scratch_encoder_keeps_the_weight_names_of_format_1():
    names = {f"blocks.{block}.{name}" for block in range(5) for name in ("1.weight", "2.weight", "2.bias")}
    assert set(ScratchCNN().state_dict()) == names
