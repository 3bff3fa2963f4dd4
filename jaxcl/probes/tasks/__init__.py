"""Transfer tasks: the entries of a config's `tasks`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from jaxcl.probes.tasks.base import Task
from jaxcl.probes.tasks.few_shot import FewShot, Shift
from jaxcl.probes.tasks.fine_tune import FineTuning
from jaxcl.probes.tasks.geometry import Diagnostics
from jaxcl.probes.tasks.probe import Probe


def _from_kind(task: Any) -> Any:
    return {"kind": task} if isinstance(task, str) else task


AnyTask = Annotated[
    Probe | FewShot | Shift | Diagnostics | FineTuning,
    Field(discriminator="kind"),
    BeforeValidator(_from_kind),
]

__all__ = ["AnyTask", "Diagnostics", "FewShot", "FineTuning", "Probe", "Shift", "Task"]
