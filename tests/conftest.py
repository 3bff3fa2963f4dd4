import os
import tarfile
import tempfile
from pathlib import Path

# Set before JAX loads. Compiled programs are kept between test runs; nothing else is.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / ".jax_cache")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Tests wait on the compiler.
os.environ.pop("JAXCL_QUIET", None)
# Mirrors of the Hub ask for decades, and the client's sockets overflow above 24 days.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "0")) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

import pytest

from tests import samples


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAXCL_CACHE"] = folder
        yield


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return samples.write_arrays(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def tiny(source):
    """Settings for a run of 6 steps, 3 an epoch, on one device."""
    return samples.TINY | {"data.source": str(source)}


@pytest.fixture(scope="session")
def finished(tmp_path_factory, tiny):
    """A whole run, which tests must not change."""
    import jaxcl

    workdir = tmp_path_factory.mktemp("finished") / "run"
    jaxcl.run({}, workdir, tiny)
    return workdir


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """What release 0.1.0.dev0 stored, and its docs, which tests must not change."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).parent / "released" / "0.1.0.dev0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def copy_of_run(finished, tmp_path):
    import shutil

    return Path(shutil.copytree(finished, tmp_path / "run"))
