"""Weights in safetensors files, under the names that timm, torchvision and transformers use."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.storage.files import as_path, read_json
from jaxcl.storage.hub import model_file

_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "embedding": "weight",
    "mean": "running_mean",
    "var": "running_var",
}
# In our modules' names, `_` stands for PyTorch's `.` and `-` for its `_`, except in these.
_MODULES = {
    "word": "embeddings.word_embeddings",
    "position": "embeddings.position_embeddings",
    "segment": "embeddings.token_type_embeddings",
}
_NOT_THE_ENCODERS = re.compile(
    r"(fc|head|classifier|cls|pooler)\..*|.*\.(num_batches_tracked|position_ids)"
)
BERT_SIZES = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "feedforward": "intermediate_size",
    "positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "epsilon": "layer_norm_eps",
}


def read_safetensors(name: str) -> dict[str, np.ndarray]:
    """Reads a file, or the `model.safetensors` of a folder or of a model on the Hub."""
    import safetensors.numpy

    is_file = name.endswith(".safetensors") or as_path(name).is_file()
    path = as_path(name) if is_file else model_file("model.weights", name, "model.safetensors")
    try:
        return safetensors.numpy.load(path.read_bytes())
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise JaxclError(f"cannot read {name} as safetensors: {error}") from error


@functools.cache
def bert_sizes(name: str) -> dict[str, Any]:
    """Reads a model's config.json as values for `model.bert`."""
    config = read_json(model_file("model.weights", name, "config.json"))
    usual = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise JaxclError(f"model.weights {name!r} has {key} {config[key]!r}, not {value!r}")
    return {ours: config[theirs] for ours, theirs in BERT_SIZES.items() if theirs in config}


def torch_name(path: tuple[str, ...]) -> str:
    """Turns ("layer1_0", "bn1", "scale") into "layer1.0.bn1.weight"."""
    modules = [_MODULES.get(name, name.replace("_", ".").replace("-", "_")) for name in path[:-1]]
    return ".".join([*modules, _LEAVES.get(path[-1], path[-1])])


def from_torch(tensors: Mapping[str, np.ndarray], like: Mapping[str, Any]) -> dict[str, Any]:
    """Arranges PyTorch's tensors as the encoder's variables, which are shaped as `like`."""
    names = {path: torch_name(path[1:]) for path in traverse_util.flatten_dict(like)}
    tensors = {_as_now_spelt(name): tensor for name, tensor in tensors.items()}
    given = {name for name in tensors if not _NOT_THE_ENCODERS.fullmatch(name)}
    if unmatched := given ^ set(names.values()):
        raise JaxclError(
            "model.weights is for another architecture; check model.encoder. "
            f"Only one of the two has {listing(sorted(unmatched), 3)}"
        )
    arrays = {path: tensors[name].astype(np.float32) for path, name in names.items()}
    return traverse_util.unflatten_dict({path: _transposed(path, x) for path, x in arrays.items()})


def to_torch(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Undoes `from_torch`."""
    flat = traverse_util.flatten_dict(variables).items()
    return {
        torch_name(p[1:]): np.ascontiguousarray(_transposed(p, np.asarray(x), True))
        for p, x in flat
    }


def _transposed(path: tuple[str, ...], array: np.ndarray, to_torch: bool = False) -> np.ndarray:
    """Swaps between (outputs, inputs, height, width) and (height, width, inputs, outputs)."""
    if path[-1] != "kernel":
        return array
    if array.ndim == 2:
        return array.T
    return array.transpose(3, 2, 0, 1) if to_torch else array.transpose(2, 3, 1, 0)


def _as_now_spelt(name: str) -> str:
    """The first BERT checkpoints, still the most used, have older names."""
    name = re.sub(r"LayerNorm\.gamma$", "LayerNorm.weight", name.removeprefix("bert."))
    return re.sub(r"LayerNorm\.beta$", "LayerNorm.bias", name)
