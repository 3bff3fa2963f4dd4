"""ResNet weights in safetensors files, under timm's and torchvision's names."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.files import as_path

_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_NOT_THE_ENCODERS = re.compile(r"fc\..*|.*\.num_batches_tracked")


def read_safetensors(name: str) -> dict[str, np.ndarray]:
    """Reads a file, or the `model.safetensors` of a model on the Hugging Face Hub."""
    import safetensors.numpy

    if not (name.endswith(".safetensors") or as_path(name).exists()):
        import huggingface_hub

        try:
            name = huggingface_hub.hf_hub_download(name, "model.safetensors")
        except Exception as error:  # The client and its transport raise many kinds.
            cause = str(error).strip().partition("\n")[0]
            raise JaxclError(
                f"model.weights {name!r} is not a run or a .safetensors file, "
                f"and the Hugging Face Hub did not supply it: {cause}"
            ) from error
    try:
        return safetensors.numpy.load(as_path(name).read_bytes())
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise JaxclError(f"cannot read {name} as safetensors: {error}") from error


def torch_name(path: tuple[str, ...]) -> str:
    """Turns ("layer1_0", "bn1", "scale") into "layer1.0.bn1.weight"."""
    return ".".join([*(module.replace("_", ".") for module in path[:-1]), _TORCH_NAMES[path[-1]]])


def from_torch(tensors: Mapping[str, np.ndarray], like: Mapping[str, Any]) -> dict[str, Any]:
    """Arranges PyTorch's tensors as the encoder's variables, which are shaped as `like`."""
    names = {path: torch_name(path[1:]) for path in traverse_util.flatten_dict(like)}
    given = {name for name in tensors if not _NOT_THE_ENCODERS.fullmatch(name)}
    if unmatched := given ^ set(names.values()):
        raise JaxclError(
            "model.weights is for another architecture; check model.encoder. "
            f"Only one of the two has {listing(sorted(unmatched), 3)}"
        )
    arrays = {path: tensors[name].astype(np.float32) for path, name in names.items()}
    turned = {path: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x for path, x in arrays.items()}
    return traverse_util.unflatten_dict(turned)
