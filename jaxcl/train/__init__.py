"""State, optimisers, the step and the one loop."""

from jaxcl.train.state import StepConfig, TrainState, initial_state
from jaxcl.train.step import build_step, device_step

__all__ = ["StepConfig", "TrainState", "build_step", "device_step", "initial_state"]
