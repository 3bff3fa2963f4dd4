import json

import pytest

import jaxcl
from jaxcl import JaxclError
from jaxcl.harms import comparison
from jaxcl.runtime import devices
from jaxcl.train import build_step
from tests import samples


@pytest.fixture
def study(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(
        comparison, "draw_map", lambda *_: {"title": "", "marked": "", "points": {"": [[0, 0]]}}
    )
    source = samples.write_arrays(tmp_path / "data", test=36)
    settings = {"harms.study": True, "harms.rare": "red", "harms.rare_share": 0.1}
    saving = {"checkpoint.every_steps": None, "train.steps": None, "train.epochs": 1}
    return tiny | settings | saving | {"data.source": str(source), "sweep.seeds": "0,1"}


def test_a_study_takes_equal_steps_compiles_once_resumes_and_ends_in_matrices(
    study, tmp_path, capsys
):
    study |= {
        "harms.remedies": [{"name": "rarity", "overrides": {"sampling.rarity_from": "baseline"}}]
    }
    first = jaxcl.sweep({}, tmp_path / "s", study, part=(0, 4))
    assert "audit" not in first
    step = build_step(devices.make_mesh(devices.DeviceSettings(count=1)), "float32", 1)
    programs = step._cache_size()
    found = jaxcl.sweep({}, tmp_path / "s", study)
    assert step._cache_size() == programs
    assert capsys.readouterr().err.count("on 42 examples") == 4
    assert [run["status"] for run in found["runs"]] == ["finished"] * 6
    assert len(list(tmp_path.glob("s/runs/*/seed*/checkpoints/3"))) == 6
    audit = json.loads((tmp_path / "s" / "audit.json").read_text())
    assert audit == found["audit"]
    assert audit["layers"]["post"]["rh"]["rows"] == ["red"]
    assert [row["layer"] for row in audit["recall_lost"]] == ["pre", "post", "pre less post"]
    assert [row["share_of_harm_removed"] for row in audit["remedies"]] == [None, None]
    assert "Remedies" in (tmp_path / "s" / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"harms.rare": "red,greem"}, "did you mean 'green'"),
        ({"harms.rare": "halve=1"}, "column in 'halve=1'"),
        ({"harms.rare": ()}, "needs harms.rare"),
        ({"sweep.grid.model.head": "mlp,none"}, "remove sweep.grid"),
    ],
)
def test_a_faulty_study_is_refused_before_any_run(study, tmp_path, change, message):
    with pytest.raises(JaxclError, match=message):
        jaxcl.sweep({}, tmp_path / "s", study | change)
    assert not (tmp_path / "s").exists()
