"""Reads weights: a run's own, or those from which an encoder starts."""

from collections.abc import Mapping
from typing import Any

import jax

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.methods import Weights
from jaxcl.methods.model import ModelSpec, initial_weights
from jaxcl.models import Layers
from jaxcl.models.interop import pretrained
from jaxcl.runtime.dotted import flatten
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder


def read_checkpoint_record(folder: RunFolder, step: int | None = None) -> dict[str, Any]:
    step = checkpoints.find_step(folder.checkpoints, step)
    return checkpoints.read_record(folder.checkpoints, step)


def stored_experiment(folder: RunFolder, record: Mapping[str, Any]) -> Experiment:
    """Prefers the run's own config to the checkpoint's copy, whose paths may be older."""
    claim = folder.stored() if folder.record.exists() else None
    own_copy = {"data.tokenizer": str(folder.path)} if folder.tokenizer.exists() else {}
    return load_config((claim or record)["config"], own_copy)


def read_weights(
    folder: RunFolder, record: Mapping[str, Any], experiment: Experiment
) -> tuple[ModelSpec, Weights]:
    spec = experiment.model_spec(record["num_classes"], record["num_examples"])
    shapes = jax.eval_shape(initial_weights, spec, 0)
    return spec, checkpoints.read_item(folder.checkpoints, record["step"], "weights", shapes)


def starting_encoder(experiment: Experiment) -> dict[str, Any] | None:
    """Gives the variables that `model.weights` names: a run, a file, or a model on the Hub."""
    name = experiment.model.weights
    if name is None:
        return None
    like = encoder_of(jax.eval_shape(initial_weights, experiment.model_spec(2, 1), 0).variables)
    folder = RunFolder(name)
    if folder.is_run():
        variables = _encoder_of_run(folder, experiment)
    else:
        variables = pretrained.from_torch(pretrained.read_safetensors(name), like)
    given, wanted = (
        {key: x.shape for key, x in flatten(tree).items()} for tree in (variables, like)
    )
    for key in sorted(given | wanted):
        if given.get(key) != wanted.get(key):
            raise JaxclError(
                f"model.weights does not fit: {key} is {given.get(key)}, not {wanted.get(key)}. "
                "Check model.encoder, model.width and model.stem (ImageNet weights need 'large')"
            )
    return variables


def _encoder_of_run(folder: RunFolder, experiment: Experiment) -> dict[str, Any]:
    record = read_checkpoint_record(folder)
    theirs = stored_experiment(folder, record)
    for key in ("pixel_mean", "pixel_std"):
        if (trained := getattr(theirs.model, key)) != getattr(experiment.model, key):
            raise JaxclError(f"model.weights were trained with model.{key}={trained}: set it so")
    spec, weights = read_weights(folder, record, theirs)
    return encoder_of(spec.method.embed(spec.network(Layers()), weights)[1])


def encoder_of(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {kind: tree["encoder"] for kind, tree in variables.items() if "encoder" in tree}
