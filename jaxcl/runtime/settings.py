"""The base of every group of settings: typed, checked, frozen, and a pytree.

The leaves of the pytree are the fields marked `TRACED`. Everything else is static, so a compiled
function that takes settings as an argument is compiled again only when a static field changes.
"""

import ast
from typing import Annotated, Any, Self

import jax
import pydantic
from pydantic import BeforeValidator, Field

TRACED = "traced"  # A number that is an argument of compiled code.
INCIDENTAL = "incidental"  # No part of an experiment's identity: it may change on resuming.


def _read_list(value: Any) -> Any:
    """Reads the command line's `a,b` or `["a", "b"]`."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value) if value.startswith(("[", "(")) else _split(value)
    except (ValueError, SyntaxError):
        return _split(value.strip("[]()"))


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


FROM_TEXT = BeforeValidator(_read_list)
type Items[Item] = Annotated[tuple[Item, ...], FROM_TEXT]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Range = Annotated[tuple[Positive, Positive], FROM_TEXT, pydantic.AfterValidator(_ordered)]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        protected_namespaces=(),
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    @classmethod
    def marked(cls, mark: str) -> set[str]:
        """Names the fields that are annotated with `mark`."""
        return {name for name, field in cls.model_fields.items() if mark in field.metadata}

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def identity(self) -> dict[str, Any]:
        """Lists the settings that change results, by dotted key."""
        flat: dict[str, Any] = {}
        for name, value in self:
            if name in self.marked(INCIDENTAL):
                continue
            if isinstance(value, Settings):
                flat |= {f"{name}.{key}": leaf for key, leaf in value.identity().items()}
            else:
                flat[name] = value
        return flat

    def _flatten(self) -> tuple[list[Any], Any]:
        traced = self.marked(TRACED)
        values = {name: getattr(self, name) for name in type(self).model_fields}
        children = {n: v for n, v in values.items() if n in traced or isinstance(v, Settings)}
        static = tuple((n, v) for n, v in values.items() if n not in children)
        return list(children.values()), (tuple(children), static)

    @classmethod
    def _unflatten(cls, structure: Any, children: Any) -> "Settings":
        names, static = structure
        return cls.model_construct(**dict(static), **dict(zip(names, children, strict=True)))
