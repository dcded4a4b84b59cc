import filecmp
import sys
from unittest import mock

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional as F

from cutline.errors import CutlineError
from cutline.models.encoders.encoder import Encoder
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.encoders.siglip import BACKBONE

SMALL_VIT = {"embed_dim": 24, "depth": 3, "num_heads": 2}


def random_encoder(backbone, size=64, **settings):
    return create_encoder(EncoderSettings(backbone=backbone, pretrained=False, size=size, **settings))


@pytest.mark.parametrize(
    ("backbone", "settings", "shape"),
    [
        ("scratch", {"size": 224}, (49, 512)),
        ("resnet18", {"size": 96, "grid": 2}, (4, 512)),
        ("vit_base_patch16_224", {"options": SMALL_VIT, "pooled": True}, (17, 24)),
        ("swin_tiny_patch4_window7_224", {"size": 224, "options": {"embed_dim": 24}}, (49, 192)),
    ],
)
def test_any_backbone_gives_regions_and_survives_saving(tmp_path, backbone, settings, shape):
    encoder = random_encoder(backbone, **settings)
    pixels = torch.randint(256, (2, encoder.spec.size, encoder.spec.size, 3), dtype=torch.uint8)
    encoder.save(tmp_path)
    assert encoder(pixels).shape[1:] == encoder.spec.shape == shape
    assert torch.equal(Encoder.load(tmp_path)(pixels), encoder(pixels))


def test_batchnorm_statistics_never_move():
    encoder = random_encoder("resnet18").train()
    before = {name: value.clone() for name, value in encoder.state_dict().items()}
    encoder(torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8))
    torch.testing.assert_close(dict(encoder.state_dict()), before, rtol=0, atol=0)


def as_pretrained(encoder):
    encoder.spec = encoder.spec.model_copy(update={"pretrained": True})
    return encoder


@pytest.mark.parametrize(
    ("backbone", "settings", "learning"),
    [
        (
            "vit_base_patch16_siglip_224",
            {"options": SMALL_VIT | {"depth": 12}, "pooled": True},
            "blocks.8 blocks.9 blocks.10 blocks.11 norm attn_pool",
        ),
        ("vit_base_patch32_clip_224", {"options": SMALL_VIT | {"depth": 4}}, "blocks norm"),
        ("resnet50", {"options": {"channels": (64, 8, 8, 8)}}, "layer3.5 layer4"),
        ("efficientnet_b0", {}, "blocks.5.1 blocks.5.2 blocks.5.3 blocks.6 conv_head bn2"),
        ("convnext_atto", {}, "stages.2.blocks.4 stages.2.blocks.5 stages.3 head"),
        (
            "swin_tiny_patch4_window7_224",
            {"options": {"embed_dim": 24}},
            "layers.2.blocks.4 layers.2.blocks.5 layers.3 norm",
        ),
        ("regnety_002", {}, "s4.b4 s4.b5 s4.b6 s4.b7"),
        ("scratch", {}, "blocks.1 blocks.2 blocks.3 blocks.4"),
    ],
)
def test_four_blocks_and_what_follows_them_learn_in_every_family(backbone, settings, learning):
    encoder = as_pretrained(random_encoder(backbone, **settings))
    encoder.unfreeze(4)
    encoder(torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)).square().mean().backward()
    for name, weight in encoder.backbone.named_parameters():
        assert weight.requires_grad == name.startswith(tuple(f"{part}." for part in learning.split())), name
        assert (weight.grad is not None) == (weight.requires_grad and not name.startswith("head.")), name


@pytest.mark.parametrize(("blocks", "learning"), [(0, {False}), (3, {False, True}), (4, {True}), (None, {True})])
def test_the_stem_learns_only_with_more_blocks_than_there_are(blocks, learning):
    encoder = as_pretrained(random_encoder("vit_base_patch16_224", options=SMALL_VIT))
    encoder.unfreeze(blocks)
    assert {weight.requires_grad for weight in encoder.parameters()} == learning


def test_a_backbone_without_blocks_is_tuned_whole_or_refused():
    encoder = as_pretrained(random_encoder("pit_ti_224"))
    with pytest.raises(CutlineError, match=r"blocks of pit_ti_224\. Set finetune\.blocks to null"):
        encoder.unfreeze(4)
    encoder.unfreeze(None)
    assert all(weight.requires_grad for weight in encoder.parameters())


@pytest.mark.parametrize(("autocast", "calls"), [(False, 3), (True, 0)])
def test_timm_still_lets_fused_attention_be_turned_off(autocast, calls):
    encoder = random_encoder("vit_base_patch16_224", options=SMALL_VIT)
    with (
        mock.patch.object(F, "scaled_dot_product_attention", wraps=F.scaled_dot_product_attention) as fused,
        torch.autocast("cpu", enabled=autocast),
    ):
        encoder(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    assert fused.call_count == calls


def test_siglip_weights_give_what_transformers_gives(tmp_path):
    from transformers import SiglipVisionConfig, SiglipVisionModel

    sizes = {"hidden_size": 24, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 2}
    peer = SiglipVisionModel(SiglipVisionConfig(**sizes, image_size=64)).eval()
    weights = {
        f"vision_model.{k.removeprefix('vision_model.')}": w.normal_(std=0.3) for k, w in peer.state_dict().items()
    }
    save_file(weights, tmp_path / "model.safetensors")
    entry = {"repository": str(tmp_path), "size": 64, "pooled": True, "options": SMALL_VIT | {"act_layer": "gelu_tanh"}}
    encoder = create_encoder(EncoderSettings(backbone="vit_base_patch16_siglip_224", **entry))
    pixels = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    output = peer(pixels.permute(0, 3, 1, 2) / 127.5 - 1)
    expected = torch.cat([output.last_hidden_state, output.pooler_output[:, None]], 1)
    torch.testing.assert_close(encoder(pixels), expected, atol=1e-4, rtol=1e-4)


def test_a_saved_siglip_needs_no_timm_and_keeps_its_results_and_its_file(tmp_path):
    theirs = as_pretrained(random_encoder(BACKBONE, 48, pooled=True, options={"act_layer": "gelu_tanh"}))
    for weight in theirs.parameters():
        weight.data += 0.1 * torch.randn_like(weight) if weight.ndim == 1 else 0  # Else biases and norms are all alike.
    theirs.save(first := tmp_path / "first")
    with mock.patch.dict(sys.modules, timm=None):
        ours = Encoder.load(first)
    pixels = torch.randint(256, (2, 48, 48, 3), dtype=torch.uint8)
    torch.testing.assert_close(ours(pixels), theirs(pixels), atol=1e-4, rtol=1e-4)
    ours.save(second := tmp_path / "second")
    assert filecmp.cmp(first / "encoder.safetensors", second / "encoder.safetensors", shallow=False)
    for encoder in (ours, theirs):
        encoder.unfreeze(4)
    assert len({sum(w.numel() for w in e.parameters() if w.requires_grad) for e in (ours, theirs)}) == 1


def test_a_mistyped_backbone_is_refused_with_a_guess():
    with pytest.raises(CutlineError, match="unknown timm backbone 'resnet5'"):
        random_encoder("resnet5")


def test_weights_that_cannot_be_fetched_are_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(CutlineError, match=r"cannot fetch model.safetensors from huggingface.co/nobody/nothing"):
        create_encoder(EncoderSettings(backbone="resnet18", repository="nobody/nothing"))
