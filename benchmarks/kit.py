"""Builds a folder that runs the GPU suites on a machine with no network."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.session import Session

__all__ = ["kit"]

_CHECKOUT = Path(__file__).parents[1]
# What a usual GPU image lacks. It has JAX, Flax, optax, Orbax, PyTorch, timm and scikit-learn.
_MISSING = ("pydantic", "ml-collections", "platformdirs", "tensorboardx", "grain", "lightly")
_THEIR_NEEDS = (
    "annotated-types",
    "typing-inspection",
    "portpicker",
    "array-record",
    "lightning-utilities",
)
_GLIBC_VERSIONS = range(17, 36)


def kit(session: Session) -> None:
    """Builds --out/kit, which runs the suites below offline: Python 3.12, x86-64 Linux."""
    folder = session.out / "kit"
    wheels = folder / "wheels"
    for old in (wheels, folder / "benchmarks"):
        shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory() as source:  # A stale build/ must not reach the wheel.
        for package in ("jaxcl", "configs"):
            shutil.copytree(_CHECKOUT / package, Path(source, package))
        for file in filter(Path.is_file, _CHECKOUT.iterdir()):
            shutil.copy(file, source)
        _pip("wheel", "--no-deps", "-w", wheels, source)
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in _GLIBC_VERSIONS]
    download = (
        "download",
        "-d",
        wheels,
        "--only-binary=:all:",
        "--python-version=3.12",
        *platforms,
    )
    _pip(*download, "pydantic")  # It pins its core's version.
    _pip(*download, "--no-deps", *_MISSING, *_THEIR_NEEDS)
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(_CHECKOUT / "benchmarks", folder / "benchmarks", ignore=ignored)
    shutil.move(folder / "benchmarks" / "run_kit.sh", folder / "run")
    print(f"Copy {folder} to the machine, and there call kit/run PART --out FOLDER")


def _pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True)
