"""Opens a model by name: a run, a .safetensors file, a model's folder or a model on the Hub."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.methods import Model, Weights
from jaxcl.methods.model import encoder_of, initial_weights
from jaxcl.models.encoders.vit import resize_positions
from jaxcl.models.interop import descriptions, pretrained
from jaxcl.pipeline.runs import read_checkpoint_record, stored_experiment
from jaxcl.pipeline.text_models import with_text_model
from jaxcl.runtime.dotted import flatten
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import checkpoints
from jaxcl.storage.digests import digest
from jaxcl.storage.files import PathLike
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train import input_spec
from jaxcl.train.schedules import scheduled


class StoredModel(NamedTuple):
    model: Model
    experiment: Experiment  # With its input spec resolved.
    record: Mapping[str, Any]  # A checkpoint's `step`, `total_steps` and digests.


def open_model(name: PathLike, step: int | None = None) -> StoredModel:
    folder = RunFolder(name)
    if folder.is_run() or step is not None or not descriptions.may_hold_weights(os.fspath(name)):
        record = read_checkpoint_record(folder, step)
        experiment = stored_experiment(folder, record)
        return StoredModel(read_model(folder, record, experiment), experiment, record)
    if "model.encoder" not in (stated := descriptions.stated_settings(os.fspath(name))):
        raise JaxclError(
            f"{name} does not say which architecture it holds: "
            "use it as model.weights, beside model.encoder"
        )
    experiment = load_config({}, stated | {"model.weights": os.fspath(name), "model.head": "none"})
    experiment = input_spec.with_defaults(with_text_model(experiment))
    variables = starting_encoder(experiment) or {}
    params, batch_stats = ({"encoder": variables.get(k, {})} for k in ("params", "batch_stats"))
    model = Model(experiment.model_spec(0, 0), Weights(params, batch_stats, {}))
    record = {"step": 0, "total_steps": 0, "data_digest": None}
    return StoredModel(model, experiment, record | {"weights_digest": digest_of(variables)})


def read_model(folder: RunFolder, record: Mapping[str, Any], experiment: Experiment) -> Model:
    spec = experiment.model_spec(record["num_classes"], record["num_examples"])
    shapes = jax.eval_shape(initial_weights, spec, 0)
    weights = checkpoints.read_item(folder.checkpoints, record["step"], "weights", shapes)
    last_update = (record["step"] - 1) / (record["total_steps"] - 1) if record["step"] > 1 else 0
    return Model(scheduled(spec, experiment.schedules, last_update), weights)


def digest_of(weights: Any) -> str:
    return digest(*jax.tree.leaves(weights))


def with_weights_settings(experiment: Experiment) -> Experiment:
    """Fills what the config leaves open with what `model.weights` says about its inputs."""
    if (name := experiment.model.weights) and (folder := RunFolder(name)).is_run():
        theirs = stored_experiment(folder, read_checkpoint_record(folder))
        theirs = theirs.replace(data=theirs.data.for_source(name))
        experiment = input_spec.filled(experiment, {k: theirs.value_at(k) for k in input_spec.KEYS})
    elif name:
        experiment = input_spec.filled(experiment, descriptions.stated_settings(name))
    return with_text_model(input_spec.filled(experiment, {"data.image_size": experiment.data.side}))


def starting_encoder(experiment: Experiment) -> dict[str, Any] | None:
    """Gives the variables that `model.weights` names, fitted to the experiment's encoder."""
    if (name := experiment.model.weights) is None:
        return None
    spec = experiment.model_spec(2, 1)
    like = encoder_of(jax.eval_shape(initial_weights, spec, 0).variables)
    if RunFolder(name).is_run():
        stored = open_model(name)
        for key in ("model.pixel_mean", "model.pixel_std"):
            if (trained := stored.experiment.value_at(key)) != spec.value_at(key):
                raise JaxclError(f"model.weights were trained with {key}={trained}: set it so")
        variables = stored.model.encoder_variables
    else:
        variables = pretrained.from_torch(pretrained.read_safetensors(name), like)
    if "pos_embed" in variables["params"] and "pos_embed" in like["params"]:
        side = math.isqrt(like["params"]["pos_embed"].shape[1] - 1)
        positions = resize_positions(variables["params"]["pos_embed"], (side, side))
        variables["params"] |= {"pos_embed": jax.device_get(positions)}
    given, wanted = ({k: x.shape for k, x in flatten(tree).items()} for tree in (variables, like))
    for key in sorted(given | wanted):
        if given.get(key) != wanted.get(key):
            raise JaxclError(
                f"model.weights does not fit: {key} is {given.get(key)}, not {wanted.get(key)}. "
                "Check model.encoder, model.width and model.stem (ImageNet weights need 'large')"
            )
    return variables


def frozen_models(experiment: Experiment) -> dict[str, Model]:
    """Opens the models that the method reads but does not train."""
    ours, models = experiment.model_spec(2, 1), {}
    for role, name in experiment.method.frozen_models().items():
        theirs = (model := open_model(name).model).spec
        if (theirs.channels, bool(theirs.max_tokens)) != (ours.channels, bool(ours.max_tokens)):
            raise JaxclError(f"the {role}, {name}, takes other inputs than the data holds")
        models[role] = model
    return models
