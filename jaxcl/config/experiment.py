"""A whole config, checked and typed."""

from typing import Annotated

from pydantic import AfterValidator

from jaxcl.config.sweep import SweepSettings
from jaxcl.harms.settings import HarmsSettings
from jaxcl.probes.tasks import AnyTask, Task
from jaxcl.runtime.settings import INCIDENTAL, Items
from jaxcl.train.config import TrainConfig


def _distinct_titles(tasks: tuple[Task, ...]) -> tuple[Task, ...]:
    if len({task.title for task in tasks}) < len(tasks):
        raise ValueError("give tasks of one kind different names")
    return tasks


class Experiment(TrainConfig):
    description: Annotated[str, INCIDENTAL] = ""
    tasks: Annotated[Items[AnyTask], AfterValidator(_distinct_titles), INCIDENTAL] = ()
    sweep: Annotated[SweepSettings, INCIDENTAL] = SweepSettings()
    harms: Annotated[HarmsSettings, INCIDENTAL] = HarmsSettings()

    def task_label(self, task: Task) -> str | None:
        """On the run's own data, a task's label is by default that of the run's probes."""
        return task.label or (None if task.data else self.probe.label)
