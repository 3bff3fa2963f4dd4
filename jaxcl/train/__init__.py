"""State, optimisers, the step and the one loop."""

from jaxcl.train.state import Recipe, State, initial_state
from jaxcl.train.step import build_step, device_step

__all__ = ["Recipe", "State", "build_step", "device_step", "initial_state"]
