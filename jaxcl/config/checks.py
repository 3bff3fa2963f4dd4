"""Refuses settings that are sound alone, but not together."""

import pydantic

from jaxcl.config.experiment import Experiment
from jaxcl.models import ENCODERS
from jaxcl.runtime.errors import JaxclError, counted, listing
from jaxcl.runtime.parts import find_part
from jaxcl.train.optimizers import OPTIMIZERS

_SCHEDULED_SECTIONS = ("method", "model", "optimizer", "overlay", "views")


def check_experiment(experiment: Experiment) -> None:
    find_part("model.encoder", experiment.model.encoder, ENCODERS)
    find_part("optimizer.name", experiment.optimizer.name, OPTIMIZERS)
    _check_views(experiment)
    _check_phases(experiment)
    _check_schedules(experiment)


def _check_views(experiment: Experiment) -> None:
    method, wanted = experiment.method, experiment.method.num_views
    count = sum(group.count for _, group in experiment.views)
    if count not in (2, wanted) and (wanted or count < 2):
        takes = counted(wanted, "view") if wanted else "2 views or more"
        raise JaxclError(
            f"method {method.name!r} takes {takes}, and the groups under `views` make {count}: "
            "change their `count`"
        )
    for name, group in experiment.views:
        for operation in group.extra:
            find_part(f"views.{name}.extra", operation, {})
        if experiment.is_text and (group.size or group.extra):
            raise JaxclError(f"views.{name}.size and views.{name}.extra are only for images")


def _check_phases(experiment: Experiment) -> None:
    phases, ends = experiment.views.phases, experiment.train.phase_ends
    for name, group in experiment.views:
        if group.count and 1 < len(group.size) < phases:
            raise JaxclError(
                f"views.{name}.size needs one size, or one for each of {phases} phases"
            )
    if ends and (len(ends) != phases - 1 or list(ends) != sorted(set(ends))):
        raise JaxclError(
            f"the views' sizes make {counted(phases, 'phase')}, so train.phase_ends needs "
            f"{counted(phases - 1, 'share')}, in rising order"
        )


def _check_schedules(experiment: Experiment) -> None:
    keys = [key for key in experiment.traced_keys() if key.startswith(_SCHEDULED_SECTIONS)]
    keys = [key for key in keys if experiment.value_at(key) is not None]
    for schedule in experiment.schedules:
        if schedule.key not in keys:
            raise JaxclError(f"schedules: {schedule.key!r} is none of {listing(keys, len(keys))}")
        place, _, name = schedule.key.rpartition(".")
        section = experiment.value_at(place)
        try:
            type(section).model_validate(dict(section) | {name: schedule.to})
        except pydantic.ValidationError as error:
            advice = error.errors()[0]["msg"].replace("Input should", "it should")
            raise JaxclError(
                f"schedules: {schedule.key} cannot be {schedule.to}: {advice}"
            ) from None
