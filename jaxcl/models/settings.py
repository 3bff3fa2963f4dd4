"""The `model` section of a config."""

from typing import Annotated, Literal

from pydantic import Field

from jaxcl.runtime.settings import FROM_TEXT, INCIDENTAL, TRACED, Count, Positive, Settings


class ModelSettings(Settings):
    encoder: str = "small"
    width: Positive = 1.0
    stem: Literal["auto", "small", "large"] = "auto"
    weights: Annotated[str | None, INCIDENTAL] = None  # Identified by their content.
    remat: Annotated[bool, INCIDENTAL] = False
    pixel_mean: Annotated[tuple[float, float, float], FROM_TEXT] = (0.485, 0.456, 0.406)
    pixel_std: Annotated[tuple[Positive, Positive, Positive], FROM_TEXT] = (0.229, 0.224, 0.225)

    head: Literal["mlp", "linear", "reweight", "none"] = "mlp"
    head_depth: Annotated[int, Field(ge=2)] = 2
    head_width: Count = 512
    head_output: Count = 128
    head_batch_norm: Literal["none", "hidden", "all"] = "hidden"
    kappa: Annotated[float, Field(ge=1), TRACED] = 1.05

    def channels(self, at_full_width: int) -> int:
        return max(1, round(at_full_width * self.width))
