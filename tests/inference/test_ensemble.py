import numpy as np
import pytest
import torch
from helpers import DECODERS, configure, pack, picture, run_stages, tiny_smolvlm, vocabulary_of

from cutline import Captioner, CutlineError
from cutline.inference.ensemble import write_ensemble
from cutline.inference.export import export_model
from cutline.models.encoders.encoder import Encoder
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model, own_tokenizer
from cutline.models.record import Record

PHOTOS = [picture(seed) for seed in range(3)]
WORDS = vocabulary_of("a b c d e f g h", 6)
VIT = {"backbone": "vit_tiny_patch16_224", "pretrained": False, "pooled": True, "options": {"depth": 1}}
ENCODERS = {"cnn": {"backbone": "scratch", "size": 64}, "vit": VIT | {"size": 64}, "small vit": VIT | {"size": 48}}


def model_in(folder, decoder, encoder="cnn", seed=0, words=WORDS):
    create_encoder(EncoderSettings(**ENCODERS[encoder])).save(folder / "encoder")
    torch.manual_seed(seed)
    model = Model.create(decoder, DECODERS[decoder], words, folder / "encoder")
    for weight in (weight for weight in model.decoder.parameters() if weight.ndim > 1):
        weight.data.normal_(std=0.3)
    model.save(folder, Record(photos=[str(seed)]))
    return folder


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Every decoder, on two encoders with different grids."""
    folder = tmp_path_factory.mktemp("mixed")
    pairs = [("transformer", "vit"), ("attention_lstm", "cnn"), ("lstm", "vit")]
    members = [model_in(folder / str(seed), *pair, seed) for seed, pair in enumerate(pairs)]
    write_ensemble(folder / "all", members)
    return folder / "all", members


def load(folder):
    return Captioner.load(folder, "cpu", "float32")


def chances(folder, captions):
    pixels = torch.from_numpy(np.stack([load(folder).read(photo).pixels for photo in PHOTOS]))
    features = Encoder.load(folder)(pixels).half()
    return Model.load(folder).decoder.score_captions(captions, features)[0].softmax(-1).detach()


def test_a_word_is_as_likely_as_the_mean_of_the_members_say(mixed):
    found = load(mixed[0]).caption(PHOTOS)
    captions = pack([[WORDS.encode(caption.text)] for caption in found])
    mean = torch.stack([chances(member, captions) for member in mixed[1]]).mean(0)
    torch.testing.assert_close(chances(mixed[0], captions), mean, atol=1e-4, rtol=0)
    alone = pack([[WORDS.encode(found[0].text)]] * 3)
    steps = chances(mixed[0], alone)[alone.image == 0].gather(1, alone.targets[alone.image == 0, None]).log()
    finished = len(found[0].words) < WORDS.max_tokens
    assert float(steps[: len(found[0].words) + finished].sum()) == pytest.approx(found[0].log_probability, abs=1e-2)


def test_a_shared_encoder_is_there_once_and_the_training_photos_are_everyones(mixed):
    assert len(Encoder.load(mixed[0]).backbone) == 2
    assert Record.read(mixed[0]).photos == ["0", "1", "2"]
    (caption,) = load(mixed[0]).caption(PHOTOS[:1])
    assert caption.attention.shape[1:] == (4, 4)
    assert ((caption.pooled > 0) & (caption.pooled < 0.5)).all()


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_model_with_itself_is_that_model(tmp_path, decoder):
    write_ensemble(tmp_path / "two", [model_in(tmp_path / "one", decoder)] * 2)
    one, two = (load(tmp_path / name).caption(PHOTOS) for name in ("one", "two"))
    assert [caption.text for caption in one] == [caption.text for caption in two]
    np.testing.assert_allclose(one[0].attention, two[0].attention, atol=1e-3)
    assert Encoder.load(tmp_path / "two").spec.backbone == "scratch"


def test_an_ensemble_of_two_sizes_exports(tmp_path):
    members = [model_in(tmp_path / "a", "transformer"), model_in(tmp_path / "b", "lstm", "small vit")]
    write_ensemble(tmp_path / "both", members)
    export_model(tmp_path / "both", tmp_path / "export")
    model, export = (load(tmp_path / name).caption(PHOTOS) for name in ("both", "export"))
    assert [caption.text for caption in model] == [caption.text for caption in export]


def test_every_phase_can_start_from_an_ensemble(mixed, tmp_path):
    settings = "train.epochs=1", "finetune.epochs=1", "datasets.shapes={train: 10, val: 3, test: 0}"
    run_stages(configure(tmp_path, f"train.init_from={mixed[0]}", *settings))
    assert len(Model.load(tmp_path / "data/model").decoder.members) == 3
    assert "<h1>ensemble and ensemble on shapes" in (tmp_path / "data/report.html").read_text("utf-8")


def test_pretrained_members_take_a_prompt(tmp_path):
    settings = EncoderSettings(backbone="smolvlm", repository=str(tiny_smolvlm(tmp_path / "published")))
    entry = {"prompt": "a", "rank": 2, "alpha": 2}
    create_encoder(settings).save(tmp_path / "encoder")
    tokenizer = own_tokenizer("smolvlm", entry, settings).asking("a", max_tokens=5)
    Model.create("smolvlm", entry, tokenizer, tmp_path / "encoder").save(tmp_path / "one", Record())
    write_ensemble(tmp_path / "two", [tmp_path / "one"] * 2)
    one, two = (load(tmp_path / name).caption(PHOTOS, prompt="another one")[0] for name in ("one", "two"))
    assert two.log_probability == pytest.approx(one.log_probability, abs=1e-3)
    assert two.log_probability != pytest.approx(load(tmp_path / "two").caption(PHOTOS)[0].log_probability, abs=1e-3)


def test_another_tokenizer_and_a_used_folder_are_refused(mixed, tmp_path):
    other = model_in(tmp_path / "other", "lstm", words=vocabulary_of("h g f e d c b a", 6))
    with pytest.raises(CutlineError, match="other has another tokenizer"):
        write_ensemble(tmp_path / "out", [mixed[1][0], other])
    with pytest.raises(CutlineError, match="is not empty"):
        write_ensemble(other, mixed[1])
    assert [path.name for path in tmp_path.iterdir()] == ["other"]
