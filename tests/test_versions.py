"""The files that name a Python or a library's version must agree."""

import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHON = (ROOT / ".python-version").read_text().strip()


@pytest.mark.parametrize("name", ["README.md", "launch/worker.sh", "launch/constraints.txt"])
def test_one_python_is_named_everywhere(name):
    named = re.findall(r"python(?:-version)? ?(3\.\d+)", (ROOT / name).read_text())
    assert set(named) == {PYTHON}


def test_an_install_on_the_next_python_stops_and_names_this_one(monkeypatch):
    following = int(PYTHON.partition(".")[2]) + 1
    allowed = SpecifierSet(PROJECT["requires-python"])
    assert PYTHON in allowed and f"3.{following}" not in allowed
    monkeypatch.setattr(sys, "version_info", (3, following, 0))
    with pytest.raises(SystemExit, match=f"needs Python {PYTHON}"):
        runpy.run_path(ROOT / "setup.py")


@pytest.mark.parametrize("name", [".ci/oldest.txt", "launch/constraints.txt"])
def test_pinned_versions_are_within_the_bounds(name):
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / name).read_text(), re.M))
    wanted = map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["peers"])
    verdicts = {r.name: pins[r.name] in r.specifier for r in wanted if r.name in pins}
    assert verdicts["jax"] and all(verdicts.values()), verdicts
