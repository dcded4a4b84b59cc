"""A miniature SmolVLM goes through every stage, and through each way of using a model."""

import json

import pytest
import torch
from helpers import TINY, configure, picture, run_stages, tiny_smolvlm
from transformers import AutoModelForImageTextToText, AutoProcessor

from cutline import Captioner
from cutline.errors import CutlineError
from cutline.inference import ready
from cutline.inference.export import export_model
from cutline.models.encoders.pretrained import EncoderSettings
from cutline.models.weights import read_weights

PHOTOS = [picture(seed) for seed in range(3)]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return tiny_smolvlm(tmp_path_factory.mktemp("published"), "qwen3")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, published):
    settings = ["encoder=smolvlm", "decoder=smolvlm", f"encoders.smolvlm.repository={published}"]
    settings += ["train.epochs=3", "train.learning_rate=0.02", "finetune.epochs=1", "finetune.blocks=1"]
    settings += ["datasets.shapes={train: 20, val: 4, test: 3}", "vocab.max_words=8"]
    settings += ["train.keep=last", "finetune.keep=last", "reinforce.keep=last"]
    return run_stages(configure(tmp_path_factory.mktemp("tuned"), base=TINY + settings)) / "data"


def test_each_phase_moves_the_linear_layers_and_nothing_else(tuned):
    epochs = json.loads((tuned / "model/training.json").read_text())["epochs"]
    assert {epoch["phase"] for epoch in epochs} == {"train", "finetune", "reinforce"}
    assert epochs[2]["val_loss"] < epochs[0]["val_loss"]
    weights = [read_weights(tuned / name / "decoder.safetensors")[0] for name in ("trained", "tuned", "model")]
    for before, after in (weights[:2], weights[1:]):
        moved = {name for name in before if not torch.equal(before[name], after[name])}
        assert moved == {name for name in before if name.startswith("stack") and before[name].ndim == 2}
    assert len(list((tuned / "heatmaps").iterdir())) == 2


def test_plain_transformers_gives_the_same_captions_from_an_export(tuned, tmp_path):
    export_model(tuned / "model", tmp_path / "out", format="transformers")
    model = AutoModelForImageTextToText.from_pretrained(tmp_path / "out")
    processor = AutoProcessor.from_pretrained(tmp_path / "out")
    question = {"type": "text", "text": (tmp_path / "out/prompt.txt").read_text()}
    turn = {"role": "user", "content": [{"type": "image"}, question]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True)
    captions = Captioner.load(tuned / "model", "cpu", "float32").caption(PHOTOS)
    for photo, caption in zip(PHOTOS, captions, strict=True):
        inputs = processor(text=text, images=photo, return_tensors="pt")
        reply = model.generate(**inputs)[0, inputs["input_ids"].shape[1] :]
        assert processor.decode(reply, skip_special_tokens=True).strip() == caption.text


def test_onnx_gives_the_same_captions_and_keeps_its_prompt(tuned, tmp_path):
    export_model(tuned / "model", tmp_path / "out")
    exported = Captioner.load(tmp_path / "out")
    expected = Captioner.load(tuned / "model", "cpu", "float32").caption(PHOTOS)
    assert [caption.text for caption in exported.caption(PHOTOS)] == [caption.text for caption in expected]
    with pytest.raises(CutlineError, match="prompt is fixed in an export"):
        exported.caption(PHOTOS, prompt="Write alt text.")


def test_a_prompt_holds_for_one_call(tuned, project):
    captioner = Captioner.load(tuned / "model", "cpu", "float32")
    first, asked, again = (captioner.caption(PHOTOS[0], **given)[0] for given in ({}, {"prompt": "Why?"}, {}))
    assert first.log_probability == again.log_probability != asked.log_probability
    for prompt in (" ", "word " * 2000):
        with pytest.raises(CutlineError, match="a prompt needs some text"):
            captioner.caption(PHOTOS, prompt=prompt)
    with pytest.raises(CutlineError, match="takes no prompt"):
        Captioner.load(project / "data/model").caption(PHOTOS, prompt="Why?")


def test_a_model_by_name_is_set_up_once_and_only_when_asked_for(published, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(ready.READY, "smolvlm", EncoderSettings(backbone="smolvlm", repository=str(published)))
    with pytest.raises(CutlineError, match=r"no model in data/model.*--model smolvlm"):
        Captioner.load()
    assert not (tmp_path / "cache").exists()
    first, second = (Captioner.load("smolvlm").caption(PHOTOS[0])[0].text for _ in range(2))
    assert first == second
    assert capsys.readouterr().err.count("Setting up smolvlm") == 1
    with pytest.raises(CutlineError, match="not tuned"):
        export_model(ready.model_folder("smolvlm"), tmp_path / "out", format="transformers")


def test_the_published_model_writes_one_sentence_about_a_real_photo(real_data):
    photo = real_data / "flickr8k/Flicker8k_Dataset/1001773457_577c3a7d70.jpg"
    (caption,) = Captioner.load("smolvlm").caption(photo)
    assert "dog" in caption.text
    assert caption.text[0].isupper()
    assert caption.text.index(".") == len(caption.text) - 1
    assert "image" not in caption.text
    assert caption.attention.shape == (len(caption.text.split()), 8, 8)
