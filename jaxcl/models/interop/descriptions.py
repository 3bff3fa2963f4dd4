"""What pretrained weights say about their own architecture and inputs, as settings."""

import json
import re
from typing import Any

from jaxcl.models.interop.counterparts import encoder_named
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import formats
from jaxcl.storage.files import as_path, read_json
from jaxcl.storage.hub import model_file

_LONGEST_HEADER = 100_000_000  # As the format defines.


def may_hold_weights(name: str) -> bool:
    """Tells a file, a model's folder or a name on the Hub from a run that is empty or misspelt."""
    path = as_path(name)
    if path.exists():
        return not path.is_dir() or (path / "model.safetensors").exists()
    is_name = re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", name) and not path.parent.exists()
    return bool(is_name) or path.suffix == ".safetensors"


def stated_settings(name: str) -> dict[str, Any]:
    """Reads the header of one of our exports, or the config.json of timm or transformers."""
    path = as_path(name)
    if name.endswith(".safetensors") or path.is_file():
        return _of_export(name)
    if path.is_dir() and not (path / "config.json").exists():
        return {}
    config = read_json(model_file("model.weights", name, "config.json"))
    if config.get("model_type") == "bert":
        return {"model.encoder": "bert"}
    if not (usage := config.get("pretrained_cfg")):
        return {}
    patch = re.search(r"_patch(\d+)", config["architecture"])
    return {
        "model.encoder": encoder_named(config["architecture"]),
        "model.stem": "large",
        "model.patch_size": patch and int(patch[1]),
        "model.pixel_mean": tuple(usage["mean"]),
        "model.pixel_std": tuple(usage["std"]),
        "data.channels": usage["input_size"][0],
        "data.image_size": usage["input_size"][1],
    }


def _of_export(name: str) -> dict[str, Any]:
    try:
        with as_path(name).open("rb") as file:  # The library reads headers only on a local disk.
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, _LONGEST_HEADER)))
    except (OSError, ValueError) as error:
        raise JaxclError(f"cannot read {name} as safetensors: {error}") from error
    if not (text := header.get("__metadata__", {}).get("jaxcl")):
        return {}
    about = formats.check_version("export", json.loads(text), name)
    inputs = {k: tuple(v) if isinstance(v, list) else v for k, v in about["preprocessing"].items()}
    stated = {"model.encoder": about["encoder"], "model.width": about["width"]}
    if "max_tokens" in inputs:
        return stated | {"model.bert.pooling": (about["counterpart"] or {}).get("pooling")}
    stated |= {f"model.{key}": about[key] for key in ("stem", "patch_size")}
    stated |= {f"model.pixel_{key}": inputs[key] for key in ("mean", "std")}
    depth = ("pixel_type", "pixel_range") if inputs["pixel_range"] else ()
    return stated | {f"data.{key}": inputs[key] for key in ("image_size", "channels", *depth)}
