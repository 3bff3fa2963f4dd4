"""Training methods, one to a file."""

from jaxcl.methods.barlow_twins import BarlowTwins
from jaxcl.methods.base import (
    Batch,
    Method,
    Outcome,
    Outputs,
    Weights,
    average,
    forward,
    over_pairs,
)
from jaxcl.methods.boosted import Boosted
from jaxcl.methods.byol import BYOL
from jaxcl.methods.cross_entropy import CrossEntropy
from jaxcl.methods.distill import Distill
from jaxcl.methods.fine_tune import FineTune
from jaxcl.methods.moco_v3 import MoCoV3
from jaxcl.methods.model import Model
from jaxcl.methods.sacl import SACL, SACLXD, SACLLog
from jaxcl.methods.simclr import SimCLR
from jaxcl.methods.simcse import SimCSE
from jaxcl.methods.simsiam import SimSiam
from jaxcl.methods.spectral import Spectral
from jaxcl.methods.supcon import SupCon
from jaxcl.methods.teacher import EmaTeacher, across_views
from jaxcl.methods.vicreg import VICReg
from jaxcl.methods.xd import XD

METHODS: dict[str, type[Method]] = {
    "simclr": SimCLR,
    "boosted": Boosted,
    "simcse": SimCSE,
    "spectral": Spectral,
    "barlow_twins": BarlowTwins,
    "vicreg": VICReg,
    "byol": BYOL,
    "simsiam": SimSiam,
    "moco_v3": MoCoV3,
    "xd": XD,
    "sacl": SACL,
    "sacl_xd": SACLXD,
    "sacl_log": SACLLog,
    "distill": Distill,
    "supcon": SupCon,
    "cross_entropy": CrossEntropy,
    "fine_tune": FineTune,
}

__all__ = [
    "METHODS",
    "Batch",
    "EmaTeacher",
    "Method",
    "Model",
    "Outcome",
    "Outputs",
    "Weights",
    "across_views",
    "average",
    "forward",
    "over_pairs",
]
