"""The stages, which meet only through the run folder. Each is also a command."""

from jaxcl.pipeline.auditing import audit
from jaxcl.pipeline.estimating import estimate
from jaxcl.pipeline.exporting import export
from jaxcl.pipeline.extraction import extract
from jaxcl.pipeline.loading import load
from jaxcl.pipeline.pretraining import pretrain
from jaxcl.pipeline.probing import probe
from jaxcl.pipeline.reporting import show, write_report
from jaxcl.pipeline.whole import run

__all__ = [
    "audit",
    "estimate",
    "export",
    "extract",
    "load",
    "pretrain",
    "probe",
    "run",
    "show",
    "write_report",
]
