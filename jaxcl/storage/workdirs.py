"""Tells what kind of work a folder holds, so that no other kind overwrites it."""

from etils import epath

from jaxcl.runtime.errors import JaxclError

_KINDS = ("run", "sweep", "audit", "theory")  # A controlled study is a sweep with an audit.
_OUTPUTS = ("report.html", "sweep.csv", "matrices.npz")


def record_of(kind: str, folder: epath.Path) -> epath.Path:
    return folder / f"{kind}.json"


def check_free_for(kind: str, folder: epath.Path) -> None:
    """Refuses a folder that holds another kind's files, or a stranger's of the same names."""
    files = [*(record_of(other, folder) for other in _KINDS), *(folder / n for n in _OUTPUTS)]
    first = next((file for file in files if file.exists()), None)
    if first not in (None, record_of(kind, folder)):
        raise JaxclError(f"{first} belongs to other work: choose another folder")
