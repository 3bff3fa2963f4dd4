"""The base of every group of settings: typed, checked, frozen, and a pytree.

The leaves of the pytree are the fields marked `TRACED`. Everything else is static, so a compiled
function that takes settings as an argument is compiled again only when a static field changes.
"""

import ast
import operator
from typing import Annotated, Any, Self

import jax
import pydantic
from pydantic import BeforeValidator, Field

TRACED = "traced"  # A number that is an argument of compiled code.
INCIDENTAL = "incidental"  # No part of an experiment's identity: it may change on resuming.


def read_list(value: Any) -> Any:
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


FROM_TEXT = BeforeValidator(read_list)
type Items[Item] = Annotated[tuple[Item, ...], FROM_TEXT]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Side = Annotated[int, Field(gt=0, le=4096)]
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

    def value_at(self, key: str) -> Any:
        return operator.attrgetter(key)(self)

    def replace_at(self, key: str, value: Any) -> Self:
        name, _, rest = key.partition(".")
        return self.replace(
            **{name: getattr(self, name).replace_at(rest, value) if rest else value}
        )

    def identity(self) -> dict[str, Any]:
        """Lists the settings that change results, by dotted key."""
        flat: dict[str, Any] = {}
        for name, value in self:
            if name in self.marked(INCIDENTAL):
                continue
            sections = _sections(name, value)
            for prefix, section in sections.items():
                flat |= {f"{prefix}.{key}": leaf for key, leaf in section.identity().items()}
            if not sections:
                flat[name] = value
        return flat

    def traced_keys(self) -> list[str]:
        inner = {name: value.traced_keys() for name, value in self if isinstance(value, Settings)}
        return sorted(self.marked(TRACED)) + [f"{n}.{key}" for n in inner for key in inner[n]]

    def _flatten(self) -> tuple[list[Any], Any]:
        traced = self.marked(TRACED)
        children = {n: value for n, value in self if n in traced or _sections(n, value)}
        static = tuple((n, value) for n, value in self if n not in children)
        return list(children.values()), (tuple(children), static)

    @classmethod
    def _unflatten(cls, structure: Any, children: Any) -> "Settings":
        names, static = structure
        return cls.model_construct(**dict(static), **dict(zip(names, children, strict=True)))


def _sections(name: str, value: Any) -> dict[str, Settings]:
    """Gives the settings that a field holds, alone or in a tuple, by their prefixes."""
    items = {f"{name}.{n}": x for n, x in enumerate(value)} if isinstance(value, tuple) else {}
    return {key: x for key, x in (items or {name: value}).items() if isinstance(x, Settings)}
