"""Studies made of many runs or many small models, each ending in a table and a report."""

from jaxcl.studies.sweeping import sweep
from jaxcl.studies.theory import check_theory

__all__ = ["check_theory", "sweep"]
