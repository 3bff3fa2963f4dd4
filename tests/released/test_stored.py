"""What the release stored must open, resume and report, with the release's own numbers.

make.py describes the archive. Never make it again with later code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

import jaxcl
from jaxcl.storage.run_folder import RunFolder
from tests import samples

METHODS = ["simclr", "byol", "sacl_xd"]  # With AdamW, LARS and SGD.
ENCODERS = ["resnet50", "vit_tiny", "mobilenet_v3_small", "bert"]


@pytest.fixture(autouse=True)
def settings(release, tmp_path, monkeypatch):
    """Works in a copy of the archive, and gives the overrides with which each run was started."""
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    return read("settings.json")


def read(path):
    return json.loads(Path(path).read_text())


def assert_same_features(found, expected, tolerance=1e-5):
    """`tolerance` is a share of each array's largest value."""
    # Not train/pairs/, whose views are rounded to bytes, so that a pixel may go either way.
    files = [path.relative_to(expected) for path in Path(expected).glob("*/*.npy")]
    assert Path("test/pre.npy") in files
    for file in files:
        ours, theirs = np.load(found / file), np.load(expected / file)
        if theirs.dtype.kind == "f":
            limit = tolerance * np.abs(theirs).max()
            np.testing.assert_allclose(ours, theirs, 0, limit, err_msg=str(file), strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=str(file))


def assert_holds(found, expected, place=""):
    """Everything that the release wrote is there, to rounding. Later versions may add keys."""
    if isinstance(expected, dict):
        for key in expected:
            assert_holds(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}/{number}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-5, nan_ok=True), place
    else:
        assert found == expected, place


def assert_reports(path, words):
    assert words in jaxcl.write_report(path).read_text()


def accuracy_in(results):
    return f">{100 * results['layers']['pre']['linear']['top1']:.1f}<"


@pytest.mark.parametrize("name", METHODS + ENCODERS)
def test_a_checkpoint_gives_the_releases_features(name, settings):
    moved = {key: value for key, value in settings[name].items() if key == "data.source"}
    found = jaxcl.extract(f"stopped/{name}", out="found", overrides=moved)
    assert_same_features(found, Path("features", name))


@pytest.mark.parametrize(
    "name", [*METHODS, *(pytest.param(name, marks=pytest.mark.recipes) for name in ENCODERS)]
)
def test_a_stopped_run_goes_on_as_it_did_in_the_release(name, settings):
    ours, theirs = Path("stopped", name), Path("finished", name)
    before, expected = RunFolder(ours).read_metrics(), RunFolder(theirs).read_metrics()
    assert len(before) < len(expected)
    results = jaxcl.run({}, ours, settings[name])
    rows = RunFolder(ours).read_metrics()
    assert rows[: len(before)] == before
    for key in ("step", "learning_rate", "loss"):
        np.testing.assert_allclose([r[key] for r in rows], [r[key] for r in expected], rtol=1e-4)
    assert_same_features(ours / "features", theirs / "features", 1e-4)
    assert_reports(ours, accuracy_in(results))


def test_a_finished_run_is_recognised_by_its_own_config_and_reports():
    run = Path("finished/simclr")
    results, saved = read(run / "results.json"), samples.snapshot(run / "checkpoints")
    assert_holds(jaxcl.run(run / "config.json", run, {"data.source": "images"}), results)
    assert samples.snapshot(run / "checkpoints") == saved
    assert accuracy_in(results) in (run / "report.html").read_text()
    features = jaxcl.load(run)(list(np.load("images/test.npz")["image"][:8]))
    np.testing.assert_allclose(features, np.load(run / "features/test/pre.npy")[:8], atol=1e-5)


def test_a_feature_folder_reports_and_probes_to_the_same_results():
    folder = Path("features/simclr")
    results = read(folder / "results.json")
    assert jaxcl.read_features(folder).splits["test"].layers["pre"].shape == (36, 16)
    assert_reports(folder, accuracy_in(results))
    assert_holds(jaxcl.probe(folder)["layers"], results["layers"])


def test_a_sweep_reports_and_trains_only_the_run_that_is_missing(settings, release):
    summary = read("sweep/sweep.json")
    assert_reports("sweep", "head=mlp")
    assert_holds(jaxcl.sweep({}, "sweep", settings["sweep"]), summary)
    missing, *kept = (Path("sweep", run["name"]) for run in summary["runs"])
    shutil.rmtree(missing)
    assert_holds(jaxcl.sweep({}, "sweep", settings["sweep"])["runs"], summary["runs"])
    assert_same_features(missing / "features", release / missing / "features", 1e-4)
    for checkpoints in (run / "checkpoints" for run in kept):
        assert samples.snapshot(checkpoints) == samples.snapshot(release / checkpoints)


@pytest.mark.parametrize("kind", ["description", "comparison"])
def test_an_audit_reports_and_is_repeated_in_its_folder(kind, release):
    folder = Path("audits", kind)
    stored = read(folder / "audit.json")
    assert_reports(folder, "Worst pairs")
    if kind == "description":
        found = jaxcl.audit("finished/simclr", out=folder)
    else:
        skewed, balanced = (sorted(Path().glob(f"sweep/runs/*{h}/seed*")) for h in ("none", "mlp"))
        found = jaxcl.audit(skewed, balanced=balanced, rare=["red"], out=folder)
    del stored["description"], stored["maps"]  # One holds paths, and t-SNE magnifies rounding.
    assert_holds(found, stored)
    with (
        np.load(folder / "matrices.npz") as ours,
        np.load(release / folder / "matrices.npz") as old,
    ):
        assert_holds(*({key: file[key].tolist() for key in old} for file in (ours, old)))


def test_an_export_is_written_again_alike_and_starts_a_run(settings):
    """Its .jaxexport is left alone, since JAX promises to load that for only six months."""
    old = "export/encoder.safetensors"
    new, *_ = jaxcl.export("finished/simclr", "new.safetensors")
    np.testing.assert_equal(*(safetensors.numpy.load_file(path) for path in (new, old)))
    ours, theirs = (json.loads(safe_open(path, "np").metadata()["jaxcl"]) for path in (new, old))
    assert_holds(ours, theirs | {"format_version": 2})

    def losses(workdir, weights):
        jaxcl.pretrain({}, workdir, settings["simclr"] | {"model.weights": weights})
        return [row["loss"] for row in RunFolder(workdir).read_metrics()]

    from_scratch = [row["loss"] for row in RunFolder("finished/simclr").read_metrics()]
    from_export = losses("from_export", old)
    assert from_export == losses("from_run", "finished/simclr")
    assert from_export != pytest.approx(from_scratch, rel=1e-2)
