"""The `sweep` section of a config."""

from typing import Annotated, Any

from pydantic import Field

from jaxcl.runtime.settings import Items, Seed, Settings


class Published(Settings):
    """A figure from a paper, to show beside ours for the variants that match `where`."""

    value: float
    source: str
    where: dict[str, Any] = Field(default_factory=dict)
    task: str = ""
    layer: str = "pre"
    measure: str = "linear"


class SweepSettings(Settings):
    seeds: Items[Seed] = ()  # By default, only the config's `seed`.
    grid: dict[str, Annotated[Items[Any], Field(min_length=1)]] = Field(default_factory=dict)
    published: Items[Published] = ()
