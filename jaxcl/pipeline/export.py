"""From a checkpoint to files that need no jaxcl."""

import json
from typing import Any, cast

import jax
import jax.numpy as jnp
from etils import epath

from jaxcl.config.experiment import Experiment
from jaxcl.data.decoding.decode import CENTRE_SHARE
from jaxcl.data.sources.text import PADDING
from jaxcl.methods import Outputs
from jaxcl.models import Layers, Network
from jaxcl.models.interop import pretrained
from jaxcl.models.interop.counterparts import counterpart
from jaxcl.pipeline.weights import (
    encoder_of,
    read_checkpoint_record,
    read_weights,
    stored_experiment,
)
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import formats
from jaxcl.storage.files import PathLike, as_path, write_bytes
from jaxcl.storage.run_folder import RunFolder


def export(
    workdir: PathLike, out: PathLike, *, step: int | None = None, overwrite: bool = False
) -> list[epath.Path]:
    """Writes a run's encoder as safetensors, and as a serialised function. Returns the files.

    Args:
      workdir: the run; only its checkpoint is needed.
      out: NAME.safetensors. The function is NAME.jaxexport, and any tokenizer NAME.tokenizer.json.
      step: the checkpoint; the newest by default.
      overwrite: whether to replace files that hold something else.
    """
    import safetensors.numpy

    folder, path = RunFolder(workdir), as_path(out)
    if path.suffix != ".safetensors":
        raise JaxclError(f"--out must end in .safetensors, unlike {path.name}")
    record = read_checkpoint_record(folder, step)
    experiment = stored_experiment(folder, record)
    spec, weights = read_weights(folder, record, experiment)
    network, variables = spec.method.embed(spec.network(Layers(portable=True)), weights)
    if isinstance(network, Network):  # The head's weights would be stored, though unused.
        network = Network(network.settings.replace(head="none"), network.layers)

    def embed(inputs: jax.Array) -> jax.Array:
        inputs = inputs if experiment.is_text else inputs.astype(jnp.float32) / 255
        return cast(Outputs, network.apply(variables, inputs))["pre"]

    shape = (*jax.export.symbolic_shape("batch"), *spec.blank_inputs().shape[1:])
    inputs = jax.ShapeDtypeStruct(shape, "int32" if experiment.is_text else "uint8")
    function = jax.export.export(jax.jit(embed), platforms=("cpu", "cuda", "tpu"))(inputs)
    about = json.dumps(formats.stamp("export", _describe(experiment, record)))
    tensors = pretrained.to_torch(encoder_of(variables))
    files = {
        path: safetensors.numpy.save(tensors, {"jaxcl": about}),
        path.with_suffix(".jaxexport"): bytes(function.serialize()),
    }
    if experiment.is_text:
        files[path.with_suffix(".tokenizer.json")] = folder.tokenizer.read_bytes()
    repeats = path.exists() and path.read_bytes() == files[path]
    for file in files:
        if file.exists() and not (overwrite or repeats):
            raise JaxclError(f"{file} holds something else: choose another --out, or --overwrite")
    for file, content in files.items():
        write_bytes(file, content)
    return list(files)


def _describe(experiment: Experiment, record: dict[str, Any]) -> dict[str, Any]:
    model, data = experiment.model, experiment.data
    preprocessing: dict[str, Any] = {"max_tokens": data.max_tokens, "padding": PADDING}
    if not experiment.is_text:
        preprocessing = {
            "image_size": data.image_size,
            "crop_share": CENTRE_SHARE,
            "interpolation": "bilinear",
            "mean": model.pixel_mean,
            "std": model.pixel_std,
        }
    return {
        "encoder": model.encoder.rpartition("/")[2],  # A user's own is a path on their machine.
        "width": model.width,
        "counterpart": counterpart(model, data.image_size),
        "preprocessing": preprocessing,
        "step": record["step"],
        "weights_digest": record["weights_digest"],
    }
