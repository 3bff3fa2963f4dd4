"""Ties a workdir to one experiment, so that no other can resume or overwrite it."""

from collections.abc import Mapping
from typing import Any

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.data.sources import text
from jaxcl.runtime.dotted import flatten, nest
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.storage import checkpoints
from jaxcl.storage.files import write_bytes
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train import input_spec
from jaxcl.train.config import file_names

_IDENTIFIED_BY_CONTENT = {
    "data": "data (its examples, labels or splits differ from those of data.source)",
    "weights": "model.weights",
    "rarity": "sampling.rarity_from",
    "frozen": "frozen weights, such as those of method.teacher",
}


def claim(
    experiment: Experiment, folder: RunFolder, digests: dict[str, Any], inferred: list[str]
) -> None:
    """`inferred` are the keys of the input spec that the config left open."""
    stored = _stored_claim(folder)  # Again: another job may have come and gone.
    if stored:
        _check_settings(experiment, _stored_settings(stored, experiment), folder)
        inferred = sorted({*inferred, *stored["inferred"]})
    for name, what in _IDENTIFIED_BY_CONTENT.items():
        if stored and stored["digests"].get(name) != digests[name]:
            raise JaxclError(f"{folder.path} holds a run with other {what}: choose another workdir")
    folder.claim(experiment.as_json(), digests, inferred)
    for leftover in (folder.views, folder.tokenizer):
        if stored is None and leftover.exists():
            leftover.unlink()
    if experiment.is_text:  # Later stages then need neither the Hub nor the model's folder.
        write_bytes(folder.tokenizer, text.tokenizer_file(experiment.data).read_bytes())


def resumed(experiment: Experiment, folder: RunFolder) -> Experiment:
    """Takes over what the run in `folder` inferred, and refuses a run with other settings."""
    if not (stored := _stored_claim(folder)):
        return experiment
    before = _stored_settings(stored, experiment)
    experiment = input_spec.filled(experiment, {k: before.value_at(k) for k in stored["inferred"]})
    # What is still open, or comes from a text model, is compared once it is known.
    known = input_spec.filled(experiment, {k: before.value_at(k) for k in input_spec.KEYS})
    _check_settings(known.replace_at("model.bert", before.model.bert), before, folder)
    return experiment


def _stored_claim(folder: RunFolder) -> dict[str, Any] | None:
    stored = folder.stored()
    # A run that failed at its first steps, say for lack of memory, has nothing to lose.
    return stored if stored and _has_progress(folder) else None


def _stored_settings(stored: Mapping[str, Any], experiment: Experiment) -> Experiment:
    settings = flatten(stored["config"])
    for key, part in experiment.parts().items():  # A user's file may have moved since.
        if key in settings and file_names(settings[key]) == file_names(part):
            settings[key] = part
    return input_spec.with_defaults(load_config(nest(settings)))


def _check_settings(experiment: Experiment, stored: Experiment, folder: RunFolder) -> None:
    now, before = experiment.identity(), stored.identity()
    changed = [key for key in now | before if now.get(key) != before.get(key)]
    if changed:
        changes = listing((f"{k} was {before.get(k)!r}, not {now.get(k)!r}" for k in changed), 3)
        raise JaxclError(
            f"{folder.path} holds a different experiment ({changes}): choose another workdir"
        )


def _has_progress(folder: RunFolder) -> bool:
    later = folder.features.exists() or folder.results.exists()
    return bool(later or checkpoints.saved_steps(folder.checkpoints) or folder.read_metrics())
