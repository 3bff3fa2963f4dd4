"""The `harms` section of a config, and the choices of an audit."""

from typing import Annotated, Any

from pydantic import Field

from jaxcl.runtime.settings import Items, Positive, Seed, Settings, Share


class AuditSettings(Settings):
    groups: Items[str] = ()  # Columns that, with the label, divide the examples into cells.
    layers: Items[str] = ()  # By default, all but the baselines.
    rare: Items[str] = ()
    rare_share: Share = 0.01
    min_cell: Annotated[int, Field(ge=10)] = 10
    allocation: bool = True
    penalty: Positive = 1e-4
    seed: Seed = 0


class Remedy(Settings):
    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$")]
    overrides: dict[str, Any]
    rare: Items[str] = ()  # By default, every group that the study makes rare.


class HarmsSettings(AuditSettings):
    study: bool = False
    remedies: Items[Remedy] = ()
