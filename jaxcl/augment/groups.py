"""Named groups of views, and how stored examples become all of them."""

import functools
import itertools
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import pydantic
from pydantic import BeforeValidator, Field, PlainSerializer

from jaxcl.augment.overlay import OverlaySettings, blend
from jaxcl.augment.views import ViewSettings, make_views
from jaxcl.runtime.precision import Precision
from jaxcl.runtime.settings import Items, Settings, Side


def _as_list(sizes: Any) -> Any:
    return () if sizes is None else (sizes,) if isinstance(sizes, int) else sizes


def _as_written(sizes: tuple[int, ...]) -> int | list[int] | None:
    return list(sizes) if len(sizes) > 1 else next(iter(sizes), None)


class ViewGroup(ViewSettings):
    """`count` views by one recipe. `size` has one side, or one for each phase of training."""

    size: Annotated[Items[Side], BeforeValidator(_as_list), PlainSerializer(_as_written)] = ()
    count: Annotated[int, Field(ge=0)] = 1


class ViewGroups(Settings):
    """The `views` section of a config. Any other name adds a group."""

    model_config = pydantic.ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, ViewGroup]

    a: ViewGroup = ViewGroup()
    b: ViewGroup = ViewGroup()

    def __hash__(self) -> int:
        return hash(tuple(self))

    @property
    def phases(self) -> int:
        return max(1, *(len(group.size) for _, group in self if group.count))

    def in_phase(self, phase: int, usual_size: int, wanted: int | None) -> tuple[ViewGroup, ...]:
        """Gives the groups in use, each with one size: `a`, `b`, and the others by name.

        A method that wants some other number than two takes two views' recipes in turn.
        """
        others = sorted(self.model_extra or {})
        groups = [group for name in ("a", "b", *others) if (group := getattr(self, name)).count]
        each = [group.replace(count=1) for group in groups for _ in range(group.count)]
        if wanted not in (None, 2) and len(each) == 2:
            groups = list(itertools.islice(itertools.cycle(each), wanted))
        sizes = (group.size[phase:][:1] or group.size or (usual_size,) for group in groups)
        return tuple(group.replace(size=size) for group, size in zip(groups, sizes, strict=True))


@functools.partial(jax.jit, static_argnames="precision")
def views_of(
    examples: Mapping[str, jax.Array],
    keys: jax.Array,
    groups: tuple[ViewGroup, ...],
    overlay: OverlaySettings,
    precision: Precision = "float32",
) -> tuple[list[jax.Array], jax.Array]:
    """Gives the views of each group in turn, and a spare key for each example."""
    count = sum(group.count for group in groups)
    keys = jax.vmap(functools.partial(jax.random.split, num=count + 1), out_axes=1)(keys)
    if "tokens" in examples:  # Dropout makes these differ.
        return [examples["tokens"]] * count, keys[count]

    def view(group: ViewGroup, keys: jax.Array) -> jax.Array:
        images = examples["image"]
        if "overlay" in examples:  # Each view draws for itself whether to drop it.
            coins = jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, 1)))(keys)
            strengths = overlay.strength * (coins >= overlay.drop_probability)
            images = blend(images, examples["overlay"], strengths)
        return make_views(images, keys, group, group.size[0], examples["aspect"], precision)

    views: list[jax.Array] = []
    for group in groups:
        make, own = functools.partial(view, group), keys[len(views) :][: group.count]
        views += [make(own[0])] if group.count == 1 else list(jax.vmap(make)(own))
    return views, keys[count]
