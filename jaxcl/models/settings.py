"""The `model` section of a config."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from jaxcl.runtime.settings import INCIDENTAL, TRACED, Count, Items, Positive, Settings

_LARGEST_SMALL_IMAGE = 64
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _none_for_auto(stem: object) -> object:
    return None if stem == "auto" else stem


class BertSettings(Settings):
    """The sizes are BERT-base's. A pretrained model's own replace them."""

    vocabulary: Count = 30522
    width: Count = 768
    depth: Count = 12
    heads: Count = 12
    feedforward: Count = 3072
    positions: Count = 512
    segments: Count = 2
    epsilon: Positive = 1e-12
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    pooling: Literal["mean", "cls"] | None = None


class ModelSettings(Settings):
    encoder: str = "small"
    width: Positive = 1.0
    stem: Annotated[Literal["small", "large"] | None, BeforeValidator(_none_for_auto)] = None
    patch_size: Count | None = None
    weights: Annotated[str | None, INCIDENTAL] = None  # Identified by their content.
    batch_norm_group: Annotated[int, Field(ge=2)] | None = None
    remat: Annotated[bool, INCIDENTAL] = False
    pixel_mean: Items[float] | None = None
    pixel_std: Items[Positive] | None = None

    bert: BertSettings = BertSettings()

    head: Literal["mlp", "linear", "reweight", "none"] = "mlp"
    head_depth: Annotated[int, Field(ge=2)] = 2
    head_width: Count = 512
    head_output: Count = 128
    head_batch_norm: Literal["none", "hidden", "all", "all_fixed"] = "hidden"
    kappa: Annotated[float, Field(ge=1), TRACED] = 1.05

    def channels(self, at_full_width: int) -> int:
        return max(1, round(at_full_width * self.width))

    def for_images(self, size: int, channels: int) -> Self:
        """Gives each open setting its usual value for a network that is made for such images."""
        stem = self.stem or ("large" if size > _LARGEST_SMALL_IMAGE else "small")
        patch_size = {"small": 4, "large": 16}[stem] if self.encoder.startswith("vit_") else None
        mean, std = _IMAGENET if channels == 3 else ((0.5,) * channels, (0.25,) * channels)
        return self.replace(
            stem=stem,
            patch_size=self.patch_size or patch_size,
            pixel_mean=self.pixel_mean or mean,
            pixel_std=self.pixel_std or std,
        )
