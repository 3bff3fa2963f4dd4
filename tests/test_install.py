import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
SHORT = ["quickstart", "--config.train.steps=20", "--config.devices.count=1"]


def test_the_launcher_a_wheel_and_a_git_url_each_run_the_quickstart_outside_the_checkout(tmp_path):
    def call(*command):
        environment = os.environ | {"JAXCL_VENV": str(tmp_path / "venv"), "PYTHON": sys.executable}
        environment.pop("PYTHONPATH", None)
        subprocess.run(list(map(str, command)), cwd=tmp_path, env=environment, check=True)

    def layers(workdir):
        assert (tmp_path / workdir / "report.html").exists()
        return list(json.loads((tmp_path / workdir / "results.json").read_text())["layers"])

    clone, programs = tmp_path / "clone", tmp_path / "venv" / "bin"
    call("git", "clone", "-q", Path(__file__).parents[1], clone)
    call(clone / "launch" / "this_machine.sh", "cpu", *SHORT, "--workdir", "launched")
    assert layers("launched") == ["pre", "post", "untrained", "pixels"]

    shutil.rmtree(clone / "build")
    call(programs / "pip", "wheel", "-q", "--no-deps", clone)
    sources = {"wheel": next(tmp_path.glob("jaxcl-*.whl")), "git": f"git+{clone.as_uri()}"}
    for name, source in sources.items():
        call(programs / "pip", "install", "-q", "--no-deps", "--force-reinstall", source)
        call(programs / "jaxcl", "run", *SHORT, "--workdir", name)
        assert layers(name) == layers("launched")
