"""Files of a pretrained model, from a folder or by name from the Hugging Face Hub."""

from etils import epath

from jaxcl.runtime.errors import JaxclError, first_line
from jaxcl.storage.files import as_path


def model_file(setting: str, model: str, file: str) -> epath.Path:
    if as_path(model).is_dir():
        if not (as_path(model) / file).exists():
            raise JaxclError(f"{setting}: the folder {model} has no {file}")
        return as_path(model) / file
    import huggingface_hub

    try:
        return as_path(huggingface_hub.hf_hub_download(model, file))
    except Exception as error:  # The client and its transport raise many kinds.
        cause = first_line(error)
        raise JaxclError(
            f"{setting} {model!r} is not on this machine, "
            f"and the Hugging Face Hub did not supply its {file}: {cause}"
        ) from error
