import numpy as np
import pytest
import torch
from helpers import cpu, picture, tiny_smolvlm
from transformers import AutoModelForImageTextToText, AutoProcessor

from cutline.errors import CutlineError
from cutline.models.encoders.encoder import Encoder
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model, own_tokenizer
from cutline.models.llama import FAMILIES
from cutline.models.packing import pack
from cutline.models.record import Record
from cutline.photos.pixels import load_pixels
from cutline.search.captions import Searcher
from cutline.search.decoding import Decoding
from cutline.search.fastest import fastest

ENTRY = {"prompt": "Write a short caption.", "rank": 4, "alpha": 8}
CAPTIONS = [["A red circle.", "Two large blue squares, 7 of them"], ["A café."]]


def build(folder, repository, revision="main"):
    settings = EncoderSettings(backbone="smolvlm", repository=str(repository), revision=revision)
    create_encoder(settings).save(folder)
    tokenizer = own_tokenizer("smolvlm", ENTRY, settings)
    tokenizer.max_tokens = 40
    return Model.create("smolvlm", ENTRY, tokenizer, folder)


def their_logits(repository, photo, caption, revision="main"):
    """Of the caption's tokens and its end, from transformers and its own processor."""
    processor = AutoProcessor.from_pretrained(repository, revision=revision)
    model = AutoModelForImageTextToText.from_pretrained(repository, revision=revision, dtype=torch.float32)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": ENTRY["prompt"]}]}
    text = f"{processor.apply_chat_template([turn], add_generation_prompt=True)} {caption}"
    inputs = processor(text=text, images=photo, do_image_splitting=False, do_resize=False, return_tensors="pt")
    return model(**inputs).logits[0, -len(processor.tokenizer.encode(f" {caption}")) - 1 :]


def compare(folder, repository, captions, tolerance, revision="main"):
    model, encoder = build(folder, repository, revision), Encoder.load(folder)
    size, tokenizer, decoder = encoder.spec.size, model.tokenizer, model.decoder.float()
    photos = [picture(seed, (size, size)) for seed in range(len(captions))]
    features = encoder(torch.from_numpy(np.stack([load_pixels(photo, size) for photo in photos])))
    packed = pack([[tokenizer.encode(text) for text in group] for group in captions], tokenizer.specials)
    logits, _ = decoder(packed, *decoder.prepare(features))
    torch.testing.assert_close(decoder.score_captions(packed, features)[0], logits, atol=tolerance, rtol=0)
    for image, group in enumerate(captions):
        for number, caption in enumerate(group):
            expected = their_logits(repository, photos[image], caption, revision)
            ours = logits[packed.caption == image * packed.most_captions + number]
            torch.testing.assert_close(ours, expected, atol=tolerance, rtol=0)
            beams = decoder.start(*decoder.prepare(features[image, None]), 1, len(expected))
            inputs = [tokenizer.specials.start, *tokenizer.ids(caption)]
            steps = torch.cat([beams.step(torch.tensor([[id]]))[0][0] for id in inputs])
            torch.testing.assert_close(steps, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_logits_equal_transformers(tmp_path, family):
    compare(tmp_path, tiny_smolvlm(tmp_path / "published", family), CAPTIONS, 1e-4)


@torch.no_grad()
def test_the_published_model_gives_transformers_logits(tmp_path, real_data):
    revision = "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
    compare(tmp_path, "HuggingFaceTB/SmolVLM-256M-Instruct", [["A red circle."]], 2e-3, revision)


@pytest.fixture
def model(tmp_path):
    return build(tmp_path, tiny_smolvlm(tmp_path / "published"))


def test_beams_in_a_batch_equal_beams_alone(model):
    searcher, features = Searcher(fastest(model.decoder, cpu()), model.tokenizer, cpu()), torch.randn(3, 4, 32)
    together = searcher(features, Decoding(beam_size=4), grid=2)
    for row, caption in zip(features, together, strict=True):
        (alone,) = searcher(row[None], Decoding(beam_size=4), grid=2)
        assert alone.text == caption.text
        assert caption.attention.shape == (len(caption.words), 2, 2)
        np.testing.assert_allclose(alone.attention, caption.attention, atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_adapters_are_merged_into_the_weights_as_they_were_before_rounding(model, tmp_path, precision):
    decoder, machine, features = model.decoder, cpu(precision=precision), torch.randn(1, 4, 32)
    packed = pack([[model.tokenizer.encode("A red circle.")]], model.tokenizer.specials)
    before = {name: weight.clone() for name, weight in decoder.state_dict().items()}
    with decoder.learning(machine), torch.no_grad():
        learning = [weight for weight in decoder.parameters() if weight.requires_grad]
        assert {weight.dtype for weight in learning} == {torch.float32}
        for weight in learning:
            weight.normal_(std=0.1)
        adapted, _ = decoder(packed, *decoder.prepare(features))
    model.save(tmp_path / "tuned", Record())
    for merged in (decoder, Model.load(tmp_path / "tuned").decoder):
        with torch.no_grad():
            logits, _ = merged(packed, *merged.prepare(features))
        torch.testing.assert_close(logits, adapted.float(), atol=1e-4 if precision == "float32" else 0.2, rtol=0)
    for name, weight in decoder.state_dict().items():
        change = weight - before[name]
        rank = ENTRY["rank"] if name.startswith("stack") and weight.ndim == 2 else 0
        assert torch.linalg.matrix_rank(change.view(len(change), -1), atol=1e-5) == rank, name


def test_another_encoder_or_family_is_refused(tmp_path):
    with pytest.raises(CutlineError, match="Set encoder to smolvlm"):
        own_tokenizer("smolvlm", ENTRY, EncoderSettings(backbone="scratch"))
    with pytest.raises(CutlineError, match="cannot run this gemma language model"):
        build(tmp_path, tiny_smolvlm(tmp_path / "published", "gemma"))
