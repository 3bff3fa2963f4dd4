"""How to build each encoder in timm or transformers, to load its exported weights there."""

from typing import Any

from jaxcl.models.encoders import mobile
from jaxcl.models.interop.pretrained import BERT_SIZES
from jaxcl.models.settings import ModelSettings

_MOBILE = {
    "mobilenet_v1": ("mobilenetv1_100", mobile.MOBILENET_V1),
    "mobilenet_v3_small": ("mobilenetv3_small_100", mobile.MOBILENET_V3_SMALL),
    "mobilenet_v3_large": ("mobilenetv3_large_100", mobile.MOBILENET_V3_LARGE),
    "efficientnet_b0": ("efficientnet_b0", mobile.EFFICIENTNET_B0),
}


def counterpart(settings: ModelSettings, image_size: int) -> dict[str, Any] | None:
    """Gives None where neither library has the architecture."""
    name, small = settings.encoder, settings.stem == "small"
    if name == "bert":
        sizes = {theirs: getattr(settings.bert, ours) for ours, theirs in BERT_SIZES.items()}
        return {"library": "transformers", "arguments": sizes, "pooling": settings.bert.pooling}
    usual = {"library": "timm", "arguments": {}, "unit_strides": [], "small_resnet_stem": False}
    if settings.width != 1:
        return None
    channels = len(settings.pixel_mean or "RGB")
    bands = {} if channels == 3 else {"in_chans": channels}
    usual["arguments"] = bands
    if name in ("resnet18", "resnet34", "resnet50"):
        return usual | {"name": name, "small_resnet_stem": small}
    if name in _MOBILE:
        theirs, design = _MOBILE[name]
        strided = ["conv_stem", f"blocks.{design.first_reduction}.0.conv_dw"]
        return usual | {"name": theirs, "unit_strides": strided if small else []}
    if name in ("vit_tiny", "vit_small", "vit_base"):
        arguments = bands | {"img_size": image_size, "patch_size": settings.patch_size}
        return usual | {"name": f"{name}_patch16_224", "arguments": arguments}
    return None


def encoder_named(architecture: str) -> str:
    """Gives our name for one of timm's architectures. Most are alike."""
    ours = {theirs: name for name, (theirs, _) in _MOBILE.items()}
    return ours.get(architecture, architecture.partition("_patch")[0])
