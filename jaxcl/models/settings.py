"""The `model` section of a config."""

from typing import Annotated, Literal

from pydantic import Field

from jaxcl.runtime.settings import FROM_TEXT, INCIDENTAL, TRACED, Count, Positive, Settings

_LARGEST_SMALL_IMAGE = 64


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
    pooling: Literal["mean", "cls"] = "mean"


class ModelSettings(Settings):
    encoder: str = "small"
    width: Positive = 1.0
    stem: Literal["auto", "small", "large"] = "auto"
    patch_size: Count | None = None
    weights: Annotated[str | None, INCIDENTAL] = None  # Identified by their content.
    batch_norm_group: Annotated[int, Field(ge=2)] | None = None
    remat: Annotated[bool, INCIDENTAL] = False
    pixel_mean: Annotated[tuple[float, float, float], FROM_TEXT] = (0.485, 0.456, 0.406)
    pixel_std: Annotated[tuple[Positive, Positive, Positive], FROM_TEXT] = (0.229, 0.224, 0.225)

    bert: BertSettings = BertSettings()

    head: Literal["mlp", "linear", "reweight", "none"] = "mlp"
    head_depth: Annotated[int, Field(ge=2)] = 2
    head_width: Count = 512
    head_output: Count = 128
    head_batch_norm: Literal["none", "hidden", "all", "all_fixed"] = "hidden"
    kappa: Annotated[float, Field(ge=1), TRACED] = 1.05

    def channels(self, at_full_width: int) -> int:
        return max(1, round(at_full_width * self.width))

    def has_large_stem(self, image_size: int) -> bool:
        return self.stem == "large" or (self.stem == "auto" and image_size > _LARGEST_SMALL_IMAGE)

    def patch_for(self, image_size: int) -> int:
        return self.patch_size or (16 if self.has_large_stem(image_size) else 4)
