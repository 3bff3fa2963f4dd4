"""The last stages: from features to results.json, and from that to report.html."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxcl.config import Overrides, load_config, only_sections
from jaxcl.features import Features, read_features
from jaxcl.features.store import META
from jaxcl.pipeline.extraction import features_folder, read_checkpoint_record
from jaxcl.probes import ProbeSettings, probe_features
from jaxcl.runtime import checkpoints, formats
from jaxcl.runtime.compilation import cache_compilations
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.files import PathLike, read_json, write_json
from jaxcl.runtime.run_folder import RunFolder

_ORIGIN = ("step", "weights_digest", "source", "data_digest", "layers")


def probe(path: PathLike, overrides: Overrides | None = None) -> dict[str, Any]:
    """Probes a run's features, or any feature folder, and writes results.json there.

    Args:
      path: a run or a feature folder.
      overrides: settings under `probe`.
    """
    folder = RunFolder(path)
    stored = read_json(folder.record)["config"] if folder.record.exists() else {}
    kept = {key: stored[key] for key in ("description", "probe") if key in stored}
    experiment = load_config(kept, only_sections(overrides, "probe"))
    cache_compilations()
    return write_results(folder, open_features(folder), experiment.probe, experiment.description)


def write_results(
    folder: RunFolder, features: Features, settings: ProbeSettings, description: str
) -> dict[str, Any]:
    results = describe_probing(features, settings, description) | probe_features(features, settings)
    write_json(folder.results, results)
    return results


def describe_probing(
    features: Features, settings: ProbeSettings, description: str
) -> dict[str, Any]:
    """Gives the part of the results that says what they were computed from."""
    origin = {"features": _origin(features), "settings": settings.model_dump(mode="json")}
    return formats.stamp("results", {"description": description, **origin})


def read_results(folder: RunFolder) -> dict[str, Any] | None:
    if not folder.results.exists():
        return None
    results = read_json(folder.results)
    formats.check_version("results", results, folder.results)
    return results


def write_report(path: PathLike) -> epath.Path:
    """Writes report.html for a run or a probed feature folder. Returns its path."""
    from jaxcl.report.run_page import write_run_page  # Matplotlib is slow to load.

    folder = RunFolder(path)
    results = read_results(folder)
    if results is None and not folder.is_run():
        raise JaxclError(f"{folder.path} holds no run and no results.json: run `jaxcl probe` first")
    features = open_features(folder) if results else None
    if results and features and results["features"] != _origin(features):
        raise JaxclError(f"{folder.results} comes from other features: run `jaxcl probe` again")
    write_run_page(folder, results, features)
    return folder.report


def open_features(folder: RunFolder) -> Features:
    """Opens a feature folder, or the features of a run's newest checkpoint."""
    if not folder.is_run():
        return read_features(folder.features if folder.features.is_dir() else folder.path)
    if not checkpoints.saved_steps(folder.checkpoints) and (folder.features / META).exists():
        raise JaxclError(
            f"the checkpoint behind {folder.features} is gone: name that folder to use it anyway"
        )
    record = read_checkpoint_record(folder)
    path = features_folder(folder, record)
    if not path.exists():
        raise JaxclError(
            f"step {record['step']} has no features: run `jaxcl extract {folder.path}`"
        )
    features = read_features(path)
    if features.meta.get("weights_digest") != record["weights_digest"]:
        raise JaxclError(
            f"{path} does not come from checkpoint {record['step']}: "
            "delete it and run `jaxcl extract` again"
        )
    return features


def _origin(features: Features) -> Mapping[str, Any]:
    return {key: features.meta.get(key) for key in _ORIGIN}
