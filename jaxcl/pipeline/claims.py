"""Ties a workdir to one experiment, so that no other can resume or overwrite it."""

import os
from typing import Any

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.data.sources import text
from jaxcl.runtime.dotted import flatten, nest
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.storage import checkpoints
from jaxcl.storage.files import write_bytes
from jaxcl.storage.run_folder import RunFolder

_IDENTIFIED_BY_CONTENT = {
    "data": "data (its examples, labels or splits differ from those of data.source)",
    "weights": "model.weights",
    "rarity": "sampling.rarity_from",
}


def claim(experiment: Experiment, folder: RunFolder, digests: dict[str, Any]) -> None:
    stored = stored_claim(experiment, folder)  # Again: another job may have come and gone.
    for name, what in _IDENTIFIED_BY_CONTENT.items():
        if stored and stored["digests"][name] != digests[name]:
            raise JaxclError(f"{folder.path} holds a run with other {what}: choose another workdir")
    folder.claim(experiment.as_json(), digests)
    for leftover in (folder.views, folder.tokenizer):
        if stored is None and leftover.exists():
            leftover.unlink()
    if experiment.is_text:  # Later stages then need neither the Hub nor the model's folder.
        write_bytes(folder.tokenizer, text.tokenizer_file(experiment.data).read_bytes())


def stored_claim(experiment: Experiment, folder: RunFolder) -> dict[str, Any] | None:
    """Gives what `RunFolder.stored` does, and refuses a run with other settings."""
    stored = folder.stored()
    # A run that failed at its first steps, say for lack of memory, has nothing to lose.
    if stored is None or not _has_progress(folder):
        return None
    now, settings = experiment.identity(), flatten(stored["config"])
    for key, part in experiment.parts().items():  # A user's file may have moved since.
        if os.path.basename(settings[key]) == now[key]:
            settings[key] = part
    before = load_config(nest(settings)).identity()
    changed = [key for key in now | before if now.get(key) != before.get(key)]
    if changed:
        changes = listing((f"{k} was {before.get(k)!r}, not {now.get(k)!r}" for k in changed), 3)
        raise JaxclError(
            f"{folder.path} holds a different experiment ({changes}): choose another workdir"
        )
    return stored


def _has_progress(folder: RunFolder) -> bool:
    later = folder.features.exists() or folder.results.exists()
    return bool(later or checkpoints.saved_steps(folder.checkpoints) or folder.read_metrics())
