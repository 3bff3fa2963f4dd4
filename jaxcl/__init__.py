"""Contrastive representation learning in JAX and Flax.

Each command is one function here. They load on first use, so that importing jaxcl is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxcl.config.loader import default_config, load_config, shipped_configs
    from jaxcl.features import read_features
    from jaxcl.pipeline.audit import audit
    from jaxcl.pipeline.estimate import estimate
    from jaxcl.pipeline.export import export
    from jaxcl.pipeline.extract import extract
    from jaxcl.pipeline.load import load
    from jaxcl.pipeline.pretrain import pretrain
    from jaxcl.pipeline.probe import probe
    from jaxcl.pipeline.report import show, write_report
    from jaxcl.pipeline.run import run
    from jaxcl.runtime.errors import JaxclError
    from jaxcl.runtime.hosts import connect_hosts
    from jaxcl.studies import check_theory, sweep

__all__ = [
    "JaxclError",
    "audit",
    "check_theory",
    "connect_hosts",
    "default_config",
    "estimate",
    "export",
    "extract",
    "load",
    "load_config",
    "pretrain",
    "probe",
    "read_features",
    "run",
    "shipped_configs",
    "show",
    "sweep",
    "write_report",
]
_HOMES = {
    "JaxclError": "runtime.errors",
    "connect_hosts": "runtime.hosts",
    "read_features": "features",
    **dict.fromkeys(("default_config", "load_config", "shipped_configs"), "config.loader"),
    **{name: f"pipeline.{name}" for name in ("audit", "estimate", "export", "extract")},
    **{name: f"pipeline.{name}" for name in ("load", "pretrain", "probe", "run")},
    **dict.fromkeys(("show", "write_report"), "pipeline.report"),
    **dict.fromkeys(("check_theory", "sweep"), "studies"),
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxcl.{_HOMES[name]}"), name)
    if name in ("augment", "harms", "losses", "methods", "models", "theory"):
        return importlib.import_module(f"jaxcl.{name}")
    raise AttributeError(f"module 'jaxcl' has no attribute {name!r}")
