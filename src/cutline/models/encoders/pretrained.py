"""From an entry of `encoders` in params.yaml to an encoder with its published weights."""

import re
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from cutline.errors import CutlineError
from cutline.models.encoders.encoder import Encoder, EncoderSpec, as_map, build_backbone
from cutline.models.encoders.smolvlm import NAMES, Tower, tower_options
from cutline.models.published import Published
from cutline.models.weights import Uninitialised
from cutline.settings import Settings, Size, parse, unknown

# SigLIP's publisher ships it in the layout of transformers. These are timm's names for the same weights.
SIGLIP_NAMES = {
    r"^embeddings.patch_embedding": "patch_embed.proj",
    r"^embeddings.position_embedding.weight": "pos_embed",
    r"^encoder.layers": "blocks",
    r"layer_norm(\d)": r"norm\1",
    r"self_attn": "attn",
    r"out_proj": "proj",
    r"^(post_)?layernorm": "norm",
    r"^head.(attention.)?": "attn_pool.",
    r"\.layernorm": ".norm",
    r"probe": "latent",
}


class EncoderSettings(Settings):
    backbone: str
    pretrained: bool = True
    repository: str | None = None
    revision: str = "main"
    file: str = "model.safetensors"
    size: Size | None = None
    grid: Size | None = None
    pooled: bool = False
    options: dict[str, Any] = {}

    @classmethod
    def of(cls, name: str, entry: object) -> "EncoderSettings":
        return parse(cls, entry, f"encoders.{name}")

    def source(self, usual: str | None = None) -> Published:
        if not (repository := self.repository or usual):
            raise CutlineError(f"no weights are known for {self.backbone}. Set the encoder's `repository`.")
        return Published(repository=repository, revision=self.revision, file=self.file)


def create_encoder(settings: EncoderSettings) -> Encoder:
    if settings.backbone == "smolvlm":
        return _create_tower(settings)
    config = _published_config(settings.backbone)
    size = settings.size or config["input_size"][-1]
    options = settings.options | ({"img_size": size} if config.get("fixed_input_size") else {})
    pretrained = settings.pretrained and settings.backbone != "scratch"
    source = {}
    if pretrained:
        weights = settings.source(config.get("hf_hub_id")).weights()
        if "vision_model.head.probe" in weights:
            weights = _siglip_for_timm(weights)
        source = {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": weights}}
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # Not the project's seed: a new seed must not extract every feature again.
            backbone = build_backbone(settings.backbone, options | source).eval()
        with torch.no_grad():
            output = backbone.forward_features(torch.zeros(1, 3, size, size))
            _, channels, side, _ = as_map(backbone, output).shape
            pooled_fits = not settings.pooled or backbone.forward_head(output, pre_logits=True).shape == (1, channels)
    except (TypeError, RuntimeError, AssertionError) as error:
        raise CutlineError(f"cannot build {settings.backbone} from its entry: {str(error)[:200]}") from None
    if not pooled_fits:
        raise CutlineError(f"the pooled vector of {settings.backbone} is not as wide as its regions. Unset `pooled`.")
    spec = EncoderSpec(
        backbone=settings.backbone.partition(".")[0],
        options=options,
        pretrained=pretrained,
        size=size,
        mean=config["mean"],
        std=config["std"],
        grid=min(side, settings.grid or side),
        pooled=settings.pooled,
        channels=channels,
    )
    return Encoder(spec, backbone)


def _create_tower(settings: EncoderSettings) -> Encoder:
    if settings.size or settings.grid or settings.pooled or settings.options:
        raise CutlineError("a smolvlm encoder is used as it was published. Unset its size, grid, pooled and options.")
    source = settings.source()
    options = tower_options(source.smolvlm_config())
    with torch.random.fork_rng(devices=[]), Uninitialised() if settings.pretrained else nullcontext():
        torch.manual_seed(0)
        tower = Tower(**options)
    if settings.pretrained:
        NAMES.take(source.weights(), tower)
    spec = EncoderSpec(
        backbone="smolvlm",
        options=options,
        pretrained=settings.pretrained,
        size=options["side"] * options["patch"],
        mean=(0.5,) * 3,
        std=(0.5,) * 3,
        grid=tower.grid,
        pooled=False,
        channels=options["channels"],
        source=source,
    )
    return Encoder(spec, tower.float())


def _published_config(backbone: str) -> dict[str, Any]:
    if backbone == "scratch":
        return {"input_size": (3, 224, 224), "mean": (0.5,) * 3, "std": (0.5,) * 3}
    import timm

    if not timm.is_model(backbone):
        stem = re.split(r"[_\d]", backbone)[0]
        raise unknown("timm backbone", backbone, timm.list_models(f"{stem}*")[:8] or ["see timm.list_models()"])
    try:
        config = timm.get_pretrained_cfg(backbone)
    except RuntimeError:
        raise unknown("timm weights", backbone, timm.list_pretrained(backbone.partition(".")[0] + ".*")) from None
    return (config or timm.models.PretrainedCfg()).to_dict()


def _siglip_for_timm(published: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in published.items():
        if name.startswith("vision_model."):
            name = name.removeprefix("vision_model.")
            for old, new in SIGLIP_NAMES.items():
                name = re.sub(old, new, name)
            weights[name] = tensor
    for name in [name for name in weights if ".q_proj." in name]:
        parts = [weights.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[name.replace("q_proj", "qkv")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        query, key, value = weights.pop(f"attn_pool.in_proj_{kind}").chunk(3)
        weights |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": torch.cat([key, value])}
    return weights | {"pos_embed": weights["pos_embed"][None]}
