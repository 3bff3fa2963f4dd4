"""The docs' own method with a teacher and multi-crop."""

from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import jaxcl
from jaxcl.methods import Batch, forward
from jaxcl.methods.model import initial_weights
from jaxcl.models import Layers
from jaxcl.storage.run_folder import RunFolder
from tests.guides import Guides

SMALL = {"views.local.size": 4, "views.local.count": 2, "method.prototypes": 12}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    snippets = Guides(Path(__file__).parents[2]).snippets("methods.md")
    code = next(code for code in snippets if "EmaTeacher" in code)
    assert len(code.splitlines()) < 100
    (path := tmp_path_factory.mktemp("method") / "mine.py").write_text(code)
    return path


def test_its_loss_compares_the_teachers_global_views_with_every_other(file, tiny):
    spec = jaxcl.load_config(file, tiny | SMALL).model_spec(2, 1)
    network, rng = spec.network(Layers(portable=True)), np.random.default_rng(0)
    student, teacher = (initial_weights(spec, seed) for seed in (0, 1))
    views = [rng.random((6, side, side, 3), np.float32) for side in (8, 4, 8, 4)]

    @jax.jit
    def evaluate(student, teacher):
        batch = Batch(views, None, None, jax.random.split(jax.random.key(0), 6), None)
        loss, _ = spec.method.loss(network, student._replace(extra=teacher.params), batch)
        return loss, *(forward(network, w.variables, batch)[0] for w in (student, teacher))

    loss, ours, theirs = jax.device_get(evaluate(student, teacher))
    terms = []
    for seen in (0, 2):
        scores = theirs[seen]["scores"]
        target = softmax((scores - scores.mean(0)) / 0.04, axis=1)
        logs = [log_softmax(ours[view]["scores"] / 0.1, 1) for view in range(4) if view != seen]
        terms += [-(target * log).sum(1).mean() for log in logs]
    assert loss == pytest.approx(np.mean(terms), 1e-4)


def test_it_runs_alike_on_1_and_4_devices(file, tiny, tmp_path):
    settings = tiny | SMALL | {"log.every_steps": 1}
    results = jaxcl.run(file, tmp_path / "one", settings)
    assert list(results["layers"]) == ["pre", "post"]
    jaxcl.pretrain(file, tmp_path / "four", settings | {"devices.count": 4})
    one, four = (RunFolder(tmp_path / name).read_metrics() for name in ("one", "four"))
    assert [row["loss"] for row in one[:2]] == pytest.approx([r["loss"] for r in four[:2]], 1e-3)
