import os
import pkgutil
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pytest

import jaxcl
from jaxcl import JaxclError
from jaxcl.runtime.devices import DeviceSettings, make_mesh
from jaxcl.runtime.precision import choose_precision
from jaxcl.storage.run_folder import RunFolder


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_importing_every_module_starts_no_backend_and_no_heavy_peer():
    modules = [m.name for m in pkgutil.walk_packages(jaxcl.__path__, "jaxcl.")]
    modules.remove("jaxcl.__main__")
    assert len(modules) > 50
    output = python(
        f"import sys, {', '.join(modules)}\n"
        "from jax._src import xla_bridge\n"
        "print(xla_bridge.backends_are_initialized(), {'tensorflow', 'torch'} & set(sys.modules))"
    )
    assert output.stdout.strip() == "False set()"


def test_help_loads_no_numerical_library():
    output = python("import sys, jaxcl.cli; print({'jax', 'numpy'} & set(sys.modules))")
    assert output.stdout.strip() == "set()"


def test_programs_are_cached_even_if_the_user_compiled_something_first(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("JAXCL_CACHE", str(tmp_path))
    python(
        "import jax; from jaxcl.storage.compilation import cache_compilations\n"
        "jax.numpy.sin(1.0); cache_compilations(); jax.numpy.cos(1.0)"
    )
    assert [path.name.partition("-")[0] for path in tmp_path.glob("compiled/*")] == ["jit_cos"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux confines a process")
def test_workers_are_counted_by_the_cores_that_the_process_may_use():
    output = python(
        "import os; from jaxcl.data.workers import usable_cores\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(usable_cores())"
    )
    assert output.stdout.strip() == "1"


def test_the_wheel_lists_every_package():
    root = Path(__file__).parents[2]
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [path.parent.relative_to(root) for path in root.glob("jaxcl/**/__init__.py")]
    assert set(listed) == {".".join(path.parts) for path in found} | {"jaxcl.configs"}


def test_relative_and_bucket_workdirs_survive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert os.fspath(RunFolder("a/b").checkpoints) == str(tmp_path / "a/b/checkpoints")
    assert os.fspath(RunFolder("gs://bucket/a").checkpoints) == "gs://bucket/a/checkpoints"


def test_a_required_accelerator_never_falls_back_to_the_cpu():
    with pytest.raises(JaxclError, match="found only cpu"):
        make_mesh(DeviceSettings(require="tpu"))


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ({"platform": "cpu"}, "float32"),
        ({"platform": "tpu"}, "bfloat16"),
        ({"platform": "gpu", "compute_capability": "7.5"}, "float16"),
        ({"platform": "gpu", "compute_capability": "9.0"}, "bfloat16"),
        ({"platform": "gpu", "compute_capability": "10.0"}, "bfloat16"),
    ],
)
def test_precision_follows_the_device(device, expected):
    assert choose_precision("auto", types.SimpleNamespace(**device)) == expected
