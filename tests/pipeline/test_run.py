import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import jaxcl
from jaxcl.cli import main
from tests import samples


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def test_a_run_leaves_the_documented_folder(finished):
    assert json.loads((finished / "config.json").read_text())["train"]["batch_size"] == 16
    for split, count in (("train", 60), ("test", 13)):
        for name in ("pre", "post", "label", "id", "half"):
            assert len(np.load(finished / "features" / split / f"{name}.npy")) == count
    results = json.loads((finished / "results.json").read_text())
    assert list(results["layers"]) == ["pre", "post"]
    assert results["layers"]["pre"]["linear"]["per_class"] == [1, 1, 1]


def test_the_report_is_self_contained_and_has_every_figure(finished):
    page = (finished / "report.html").read_text()
    assert not re.search(r"(src|href)=\"(?!data:)|<script", page)
    pictures = dict(re.findall(r'base64,([^"]+)" alt="([^"]+)"', page))
    titles = ["Layers", "Confusion matrices", "Map", "Training", "Sample views"]
    assert list(pictures.values()) == titles
    for content in pictures:
        assert np.asarray(Image.open(io.BytesIO(base64.b64decode(content)))).std() > 5


def test_class_names_stay_text(tmp_path):
    names = np.array(["<script>alert(1)</script>", r"$\frac{$", "猫"])
    features, labels = samples.blobs(90, classes=3)
    samples.write_features(tmp_path, {"train": {"pre": features, "label": names[labels]}})
    jaxcl.probe(tmp_path)
    page = jaxcl.write_report(tmp_path).read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "猫" in page


def test_without_labels_every_image_is_embedded_and_neighbours_are_shown(tmp_path, tiny, capsys):
    samples.write_images(tmp_path / "photos", [f"{n:02}.png" for n in range(20)])
    shutil.copy(tmp_path / "photos/00.png", tmp_path / "photos/copy.png")
    settings = tiny | {"data.source": tmp_path / "photos"}
    assert main(["run", "quickstart", "--workdir", str(tmp_path / "run"), *flags(settings)]) == 0
    assert "probes were skipped" in capsys.readouterr().out
    assert np.load(tmp_path / "run/features/train/pre.npy").shape[0] == 21
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["neighbours"]["queries"][0]["ids"][:2] == ["00.png", "copy.png"]
    shutil.rmtree(tmp_path / "photos")
    assert 'title="copy.png"' in jaxcl.write_report(tmp_path / "run").read_text()


def test_the_stages_alone_equal_the_whole_run(tmp_path, tiny, finished, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def get_config(): return {}")
    assert main(["pretrain", "mine.py", *flags(tiny)]) == 0
    assert "Devices: 1 × cpu" in capsys.readouterr().err
    assert main(["probe", "runs/mine"]) == 1
    assert "run `jaxcl extract" in capsys.readouterr().err
    assert main(["extract", "runs/mine", "--config.devices.count=1"]) == 0
    assert main(["probe", "runs/mine"]) == main(["report", "runs/mine"]) == 0
    assert re.search(r"pre \(before the head\) +16 +100.0", capsys.readouterr().out)
    assert samples.untimed_results(tmp_path / "runs/mine") == samples.untimed_results(finished)


def test_repeating_a_finished_run_changes_nothing(copy_of_run, tiny):
    before = samples.snapshot(copy_of_run)
    jaxcl.run({}, copy_of_run, tiny)
    assert samples.snapshot(copy_of_run) == before


def test_errors_are_one_line_without_a_traceback(capsys):
    assert main(["run", "quickstart", "--config.train.epoch=3"]) == 1
    assert main(["run", "quickstart", "--config.seed", "3"]) == 1
    assert [line[:13] for line in capsys.readouterr().err.splitlines()] == ["jaxcl: error:"] * 2


def test_configs_lists_them_and_shows_one(capsys):
    main(["configs"])
    assert re.search(r"imagenet_simclr .* Not run", capsys.readouterr().out)
    main(["configs", "cifar10_simclr", "--config.seed=4"])
    assert json.loads(capsys.readouterr().out)["seed"] == 4


@pytest.mark.recipes
def test_a_second_run_compiles_nothing(tmp_path, tiny):
    environment = {k: v for k, v in os.environ.items() if "_CACHE" not in k}
    environment |= {"JAXCL_CACHE": str(tmp_path / "cache"), "JAX_EXPLAIN_CACHE_MISSES": "1"}

    def misses(workdir, seed):
        settings = flags(tiny | {"seed": seed})
        command = [
            sys.executable,
            "-m",
            "jaxcl",
            "run",
            "quickstart",
            "--workdir",
            workdir,
            *settings,
        ]
        output = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
        return re.findall(r"PERSISTENT COMPILATION CACHE MISS for '(\w+)'", output.stderr)

    assert "jit_step" in misses(tmp_path / "first", 0)
    assert misses(tmp_path / "second", 1) == []
