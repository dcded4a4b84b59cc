import numpy as np
import pytest
import tokenizers
import torch
import transformers
from helpers import configure, cpu, pack, random_captions, run_stages, small_decoder
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from cutline import Captioner
from cutline.inference.export import export_model
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model
from cutline.models.hints import Hints
from cutline.models.siglip import word_vectors
from cutline.photos.pixels import load_pixels
from cutline.project.recipes import compose


def tiny_siglip2(folder, pads=True):
    sizes = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config=sizes | {"vocab_size": 300}, vision_config=sizes | {"image_size": 32}
    )
    transformers.SiglipModel(config).save_pretrained(folder)
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(["a photo of"], 260, show_progress=False)
    if pads:
        pieces.enable_padding(length=64)
    pieces.save(str(folder / "tokenizer.json"))
    options = "{act_layer: gelu_tanh, embed_dim: 32, depth: 1, num_heads: 2}"
    entry = [f"repository={folder}", "size=32", f"options={options}"]
    return ["encoder=siglip2", "decoders.transformer.hints=3", *(f"encoders.siglip2.{item}" for item in entry)]


@given(st.integers(2, 30), st.integers(1, 9), st.integers(0, 99))
def test_scores_count_standard_deviations_from_the_usual_photo(photos, words, seed):
    torch.manual_seed(seed)
    hints, pooled = Hints(4, words + 1, 8, 4), torch.randn(photos, 8) + 2
    hints.fill(F.pad(F.normalize(torch.randn(words, 8)), (0, 0, 1, 0)), pooled)
    scores = hints.scores(3 * pooled)
    torch.testing.assert_close(scores.mean(0), torch.zeros(words + 1), atol=1e-3, rtol=0)
    assert scores[:, 1:].std(0, correction=0).mean() == pytest.approx(1, abs=1e-3)
    assert not scores[:, 0].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_steps_give_the_logits_of_whole_captions(dtype):
    decoder, features = small_decoder("transformer", hints=3), torch.randn(1, 5, 8)
    decoder.hints.fill(torch.randn(12, 8), torch.randn(20, 8))
    captions = pack([random_captions(np.random.default_rng(0), 1)[0][:1]])
    with torch.no_grad():
        whole, _ = decoder.score_captions(captions, features)
        beams = decoder.to(dtype).start(*decoder.prepare(features), 1, 12)
        logits, maps = zip(*(beams.step(token.view(1, 1), True) for token in captions.inputs), strict=True)
    torch.testing.assert_close(torch.cat(logits)[:, 0].float(), whole, atol=1e-4, rtol=1e-4)
    assert maps[0].shape == (1, 1, 5)


def test_a_model_with_hints_trains_captions_and_exports_and_then_needs_no_text_tower(tmp_path):
    run_stages(configure(tmp_path, *tiny_siglip2(tmp_path / "published"), "train.epochs=2"), last="package")
    (tmp_path / "published/model.safetensors").unlink()
    assert Model.load(tmp_path / "data/model").decoder.hints.texts.any(1).tolist()[3:5] == [False, True]
    export_model(tmp_path / "data/model", tmp_path / "export")
    photos = sorted((tmp_path / "data/source/images").glob("val-*.png"))
    ours, exported = (Captioner.load(tmp_path / n, "cpu", "float32").caption(photos) for n in ("data/model", "export"))
    assert [caption.text for caption in ours] == [caption.text for caption in exported]
    assert ours[0].attention.shape[1:] == (2, 2)


def test_check_refuses_hints_with_any_other_encoder(tmp_path):
    with pytest.raises(SystemExit, match=r"scratch lacks.*hints to 0"):
        run_stages(configure(tmp_path, "decoders.transformer.hints=3"), last="check")
    with pytest.raises(SystemExit, match="hints need SigLIP 2"):
        run_stages(configure(tmp_path, *tiny_siglip2(tmp_path / "first", pads=False)), last="check")


def test_the_real_towers_agree_on_what_a_photo_shows(real_data):
    settings, words = EncoderSettings.of("siglip2", compose()["encoders"]["siglip2"]), ["bear", "pizza", "Train"]
    pixels = load_pixels(real_data / "coco2017-val/val2017/000000000285.jpg", 224)
    with torch.no_grad():
        pooled = create_encoder(settings)(torch.from_numpy(pixels)[None])[0, -1]
    assert (word_vectors(settings.source(), words, cpu()) @ pooled).argmax() == 0
