import pytest
import torch
from helpers import DECODERS, cpu, tiny_smolvlm

from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model, own_tokenizer
from cutline.models.record import Record
from cutline.project.checks import ProjectSettings
from cutline.project.recipes import compose
from cutline.text.vocabulary import build_tokenizer
from cutline.training.objectives import SelfCritical
from cutline.training.phase import Phase

SETTINGS = ProjectSettings.model_validate(compose("default", ["finetune.blocks=null"]))
CAPTION = "a small red circle and a large blue square"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return str(tiny_smolvlm(tmp_path_factory.mktemp("published")))


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("phase", ["train", "finetune", "reinforce"])
@pytest.mark.parametrize("name", [*DECODERS, "smolvlm"])
def test_every_weight_that_should_learn_gets_a_gradient(tmp_path, monkeypatch, published, name, phase, precision):
    entry = DECODERS.get(name) or SETTINGS.decoders[name]
    source = {"backbone": name, "repository": published} if name == "smolvlm" else {"backbone": "scratch", "size": 64}
    create_encoder(encoder := EncoderSettings(**source)).save(tmp_path)
    tokenizer, _ = build_tokenizer([CAPTION], SETTINGS.vocab, own_tokenizer(name, entry, encoder))
    model = Model.create(name, entry, tokenizer, tmp_path)
    # One photo's CIDEr is always 0.
    monkeypatch.setattr(SelfCritical, "rewards", lambda _, captions, photos: torch.rand(len(photos)).numpy())
    groups, step = [], torch.optim.AdamW.step

    def noting(optimizer, *arguments):
        groups.extend(weight.grad for group in optimizer.param_groups for weight in group["params"])
        return step(optimizer, *arguments)

    monkeypatch.setattr(torch.optim.AdamW, "step", noting)
    Phase(getattr(SETTINGS, phase), 0, cpu(precision=precision), model, Record()).try_step(CAPTION)
    expected = 16 if name == "smolvlm" else len([*model.decoder.parameters()])
    assert len(groups) > expected if phase == "finetune" else len(groups) == expected
    assert all(gradient is not None and gradient.isfinite().all() for gradient in groups)
    # Blank photos give some weights a gradient of 0, and so does an adapter's second half, which starts at 0.
    assert sum(bool(gradient.any()) for gradient in groups) >= expected / 2
