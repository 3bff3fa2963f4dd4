"""MobileNet-V1, MobileNet-V3 and EfficientNet-B0, laid out and named as timm's are."""

from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax

from jaxcl.models.conv_norm import Activation, conv_norm, norm_activate
from jaxcl.models.layers import Conv, Layers
from jaxcl.models.settings import ModelSettings


class Spec(NamedTuple):
    """One block, at full width. Without `expansion` it is a depthwise and a pointwise layer."""

    size: int
    stride: int
    expansion: float | None
    width: int
    excites: bool = False
    relu: bool = False  # In place of the design's own activation.


class Design(NamedTuple):
    family: Literal["v1", "v3", "efficientnet"]
    stem: int
    stages: tuple[tuple[Spec, ...], ...]
    last: int = 0
    pooled: int = 0

    @property
    def activation(self) -> Activation:
        activations: dict[str, Activation] = {"v1": nn.relu6, "v3": nn.hard_swish}
        return activations.get(self.family, nn.silu)

    @property
    def first_reduction(self) -> int:
        """The stage that, like the stem, keeps the resolution of small images."""
        return next(place for place, stage in enumerate(self.stages) if stage[0].stride > 1)


def _stage(count: int, first: Spec) -> tuple[Spec, ...]:
    return (first, *[first._replace(stride=1)] * (count - 1))


MOBILENET_V1 = Design(  # Howard et al., 2017
    "v1",
    32,
    tuple(
        _stage(count, Spec(3, 2 if place else 1, None, 64 * 2**place))
        for place, count in enumerate((1, 2, 2, 6, 2))
    ),
)
MOBILENET_V3_SMALL = Design(  # Howard et al., 2019
    "v3",
    16,
    (
        (Spec(3, 2, None, 16, True, relu=True),),
        (Spec(3, 2, 4.5, 24, relu=True), Spec(3, 1, 3.67, 24, relu=True)),
        (Spec(5, 2, 4, 40, True), *_stage(2, Spec(5, 1, 6, 40, True))),
        _stage(2, Spec(5, 1, 3, 48, True)),
        _stage(3, Spec(5, 2, 6, 96, True)),
    ),
    last=576,
    pooled=1024,
)
MOBILENET_V3_LARGE = Design(
    "v3",
    16,
    (
        (Spec(3, 1, None, 16, relu=True),),
        (Spec(3, 2, 4, 24, relu=True), Spec(3, 1, 3, 24, relu=True)),
        _stage(3, Spec(5, 2, 3, 40, True, relu=True)),
        (Spec(3, 2, 6, 80), Spec(3, 1, 2.5, 80), *_stage(2, Spec(3, 1, 2.3, 80))),
        _stage(2, Spec(3, 1, 6, 112, True)),
        _stage(3, Spec(5, 2, 6, 160, True)),
    ),
    last=960,
    pooled=1280,
)
EFFICIENTNET_B0 = Design(  # Tan and Le, 2019
    "efficientnet",
    32,
    (
        (Spec(3, 1, None, 16, True),),
        _stage(2, Spec(3, 2, 6, 24, True)),
        _stage(2, Spec(5, 2, 6, 40, True)),
        _stage(3, Spec(3, 2, 6, 80, True)),
        _stage(3, Spec(5, 1, 6, 112, True)),
        _stage(4, Spec(5, 2, 6, 192, True)),
        (Spec(3, 1, 6, 320, True),),
    ),
    last=1280,
)


def _in_eights(width: float) -> int:
    """Rounds to a multiple of 8, but never down by more than a tenth."""
    rounded = max(8, int(width + 4) // 8 * 8)
    return rounded + 8 * (rounded < 0.9 * width)


class Block(nn.Module):
    layers: Layers
    design: Design
    spec: Spec
    width: int
    residual: bool

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        layers, spec, family, inputs = self.layers, self.spec, self.design.family, x
        activate = nn.relu if spec.relu else self.design.activation
        norms = (layers.batch_norm(train, name=f"bn{number}") for number in (1, 2, 3))
        if spec.expansion:
            widen = layers.conv(_in_eights(x.shape[-1] * spec.expansion), 1, name="conv-pw")
            x = conv_norm(widen, next(norms), x, activate)
        x = layers.depthwise(spec.size, spec.stride, name="conv-dw")(x)
        x = norm_activate(layers, next(norms), x, activate)
        if spec.excites and family == "v3":
            x *= nn.hard_sigmoid(self._excite(x, _in_eights(x.shape[-1] / 4), nn.relu))
        elif spec.excites:
            x *= nn.sigmoid(self._excite(x, inputs.shape[-1] // 4, activate))
        x = layers.conv(self.width, 1, name="conv-pwl" if spec.expansion else "conv-pw")(x)
        if family == "v1":
            return norm_activate(layers, next(norms), x, activate)
        x = next(norms)(x)
        return x + inputs if self.residual else x

    def _excite(self, x: jax.Array, hidden: int, activate: Activation) -> jax.Array:
        reduce = self.layers.conv(hidden, 1, use_bias=True, name="se_conv-reduce")
        expand = self.layers.conv(x.shape[-1], 1, use_bias=True, name="se_conv-expand")
        return expand(activate(reduce(x.mean(axis=(1, 2), keepdims=True))))


class MobileEncoder(nn.Module):
    settings: ModelSettings
    layers: Layers
    design: Design

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, *, inner: bool = False) -> Any:
        design, layers, large = self.design, self.layers, self.settings.stem == "large"

        def scaled(width: int) -> int:
            return _in_eights(width * self.settings.width)

        def unit(x: jax.Array, conv: Conv, norm: str) -> jax.Array:
            return conv_norm(conv, layers.batch_norm(train, name=norm), x, design.activation)

        x = unit(x, layers.conv(scaled(design.stem), 3, 1 + large, name="conv-stem"), "bn1")
        block = nn.remat(Block, static_argnums=2) if self.settings.remat else Block
        before, blocks = design.stem, {}
        for stage, specs in enumerate(design.stages):
            for place, spec in enumerate(specs):
                # Decided at full width and resolution, so that all variants have its shortcuts.
                residual, before = spec.stride == 1 and spec.width == before, spec.width
                if stage == design.first_reduction and not large:
                    spec = spec._replace(stride=1)
                name = f"blocks_{stage}_{place}"
                x = block(layers, design, spec, scaled(spec.width), residual, name=name)(x, train)
            blocks[f"layer{stage + 1}"] = x
        if design.family == "efficientnet":
            x = unit(x, layers.conv(scaled(design.last), 1, name="conv-head"), "bn2")
        elif design.family == "v3":
            name = f"blocks_{len(design.stages)}_0"
            x = unit(x, layers.conv(scaled(design.last), 1, name=f"{name}_conv"), f"{name}_bn1")
        blocks["map"], x = x, x.mean(axis=(1, 2), keepdims=True)
        if design.pooled:
            head = layers.conv(scaled(design.pooled), 1, use_bias=True, name="conv-head")
            x = design.activation(head(x))
        return blocks | {"pre": x[:, 0, 0]} if inner else x[:, 0, 0]
