"""Moves any traced number of a config from its own value to another during training."""

from collections.abc import Iterable
from typing import Annotated, Literal

import chex
import jax.numpy as jnp
from pydantic import Field

from jaxcl.runtime.settings import TRACED, Settings


class Schedule(Settings):
    key: str
    to: Annotated[float, TRACED]
    shape: Literal["cosine", "linear"] = "cosine"
    until: Annotated[float, Field(gt=0, le=1), TRACED] = 1.0  # The share of the run that it takes.


def scheduled[Section: Settings](
    settings: Section, schedules: Iterable[Schedule], progress: chex.Numeric
) -> Section:
    """Applies the schedules whose keys are in `settings`. `progress` runs from 0 to 1."""
    for schedule in schedules:
        if schedule.key.partition(".")[0] in type(settings).model_fields:
            done = jnp.minimum(progress / schedule.until, 1)
            done = (1 - jnp.cos(jnp.pi * done)) / 2 if schedule.shape == "cosine" else done
            value = (1 - done) * settings.value_at(schedule.key) + done * schedule.to
            settings = settings.replace_at(schedule.key, value)
    return settings
