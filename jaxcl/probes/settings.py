"""The `probe` section of a config."""

from typing import Annotated

from pydantic import Field

from jaxcl.runtime.settings import Count, Items, Positive, Seed, Settings


class ProbeSettings(Settings):
    label: str | None = None
    penalties: Annotated[Items[Positive], Field(min_length=1)] = tuple(
        float(f"1e-{power}") for power in range(2, 10)
    )
    max_iterations: Count = 1000
    knn_neighbours: Count = 20
    knn_queries: Count = 10_000
    knn_temperature: Positive = 0.1
    seed: Seed = 0
    device_gib: Positive | None = None
