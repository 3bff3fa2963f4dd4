"""From a checkpoint to files that need no jaxcl."""

import json
from collections.abc import Mapping
from typing import Any, cast

import jax
import jax.numpy as jnp
from etils import epath

from jaxcl.config.experiment import Experiment
from jaxcl.data.decoding.decode import CENTRE_SHARE
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.sources.text import PADDING, tokenizer_file
from jaxcl.methods import Outputs
from jaxcl.models import Layers, Network
from jaxcl.models.interop import pretrained
from jaxcl.models.interop.counterparts import counterpart
from jaxcl.pipeline.models import (
    open_model,
)
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import formats
from jaxcl.storage.files import PathLike, as_path, write_bytes


def export(
    workdir: PathLike, out: PathLike, *, step: int | None = None, overwrite: bool = False
) -> list[epath.Path]:
    """Writes a run's encoder as safetensors, and as a serialised function. Returns the files.

    Args:
      workdir: a run, of which only the checkpoint is needed; or pretrained weights.
      out: NAME.safetensors. The function is NAME.jaxexport, and any tokenizer NAME.tokenizer.json.
      step: the checkpoint; the newest by default.
      overwrite: whether to replace files that hold something else.
    """
    import safetensors.numpy

    path = as_path(out)
    if path.suffix != ".safetensors":
        raise JaxclError(f"--out must end in .safetensors, unlike {path.name}")
    model, experiment, record = open_model(workdir, step)
    spec, pixels = model.spec, PixelFormat.of(experiment.data)
    network, variables = spec.method.embed(spec.network(Layers(portable=True)), model.weights)
    if isinstance(network, Network):  # The head's weights would be stored, though unused.
        network = Network(network.settings.replace(head="none"), network.layers)

    def embed(inputs: jax.Array) -> jax.Array:
        if not experiment.is_text:
            low, high = pixels.pixel_range or (0, 255)
            inputs = jnp.clip((inputs.astype(jnp.float32) - low) / (high - low), 0, 1)
        return cast(Outputs, network.apply(variables, inputs))["pre"]

    shape = (*jax.export.symbolic_shape("batch"), *spec.blank_inputs().shape[1:])
    dtype = "int32" if experiment.is_text else "uint8" if pixels.is_rgb8 else "float32"
    inputs = jax.ShapeDtypeStruct(shape, dtype)
    function = jax.export.export(jax.jit(embed), platforms=("cpu", "cuda", "tpu"))(inputs)
    about = json.dumps(formats.stamp("export", _describe(experiment, record)))
    tensors = pretrained.to_torch(model.encoder_variables)
    files = {
        path: safetensors.numpy.save(tensors, {"jaxcl": about}),
        path.with_suffix(".jaxexport"): bytes(function.serialize()),
    }
    if experiment.is_text:
        files[path.with_suffix(".tokenizer.json")] = tokenizer_file(experiment.data).read_bytes()
    repeats = path.exists() and path.read_bytes() == files[path]
    for file in files:
        if file.exists() and not (overwrite or repeats):
            raise JaxclError(f"{file} holds something else: choose another --out, or --overwrite")
    for file, content in files.items():
        write_bytes(file, content)
    return list(files)


def _describe(experiment: Experiment, record: Mapping[str, Any]) -> dict[str, Any]:
    model, data = experiment.model, experiment.data
    preprocessing: dict[str, Any] = {"max_tokens": data.max_tokens, "padding": PADDING}
    if not experiment.is_text:
        preprocessing = {
            "image_size": data.image_size,
            **PixelFormat.of(data)._asdict(),
            "crop_share": CENTRE_SHARE,
            "interpolation": "bilinear",
            "mean": model.pixel_mean,
            "std": model.pixel_std,
        }
    return {
        "encoder": model.encoder.rpartition("/")[2],  # A user's own is a path on their machine.
        "width": model.width,
        "stem": model.stem,
        "patch_size": model.patch_size,
        "counterpart": counterpart(model, data.side),
        "preprocessing": preprocessing,
        "step": record["step"],
        "weights_digest": record["weights_digest"],
    }
