import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcl
from jaxcl.cli import main
from jaxcl.cli.parser import parse
from jaxcl.methods import METHODS
from jaxcl.runtime.dotted import flatten
from tests import jobs, samples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_every_setting_is_in_the_reference():
    text = (ROOT / "docs" / "configs.md").read_text()
    keys = set(flatten(jaxcl.default_config().to_dict()))
    keys |= {f"method.{name}" for method in METHODS.values() for name in method.model_fields}
    assert [key for key in sorted(keys) if f"`{key}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_pmap_example_takes_a_step():
    names = {}
    exec(snippets("scaling.md")[0], names)
    assert names["state"].progress.step == 1
    assert 0 < names["metrics"]["loss"] < 10


@pytest.mark.parametrize("page", ["audits.md", "configs.md", "methods.md", "sweeps.md"])
def test_example_configs_train(page, tmp_path, tiny):
    (tmp_path / "mine.py").write_text(snippets(page)[0])
    settings = tiny | {"model.encoder": "small", "tasks": []}
    assert (
        jaxcl.pretrain(tmp_path / "mine.py", tmp_path / "run", settings) / "checkpoints/6"
    ).exists()


def commands(page):
    """Finds the lines of a page's code blocks that call jaxcl, as lists of arguments."""
    lines = re.findall(
        r"^ *(jaxcl (?:run|pretrain|sweep|extract|probe|report|audit|export) .*)",
        page.read_text(),
        re.M,
    )
    return [shlex.split(part, comments=True)[1:] for line in lines for part in line.split("&&")]


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("configs/[a-z]*.py"))], ids=lambda p: p.name
)
def test_every_command_parses_and_names_real_settings(page):
    for options in map(parse, commands(page)):
        if "config" in options and not options.config.endswith(".py"):
            assert jaxcl.load_config(options.config, options.overrides)


@pytest.mark.recipes
def test_the_guides_commands_and_snippets_run_at_toy_size(tmp_path, tiny, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("path/to/photos", "path/to/other/photos"):
        paths = [f"{row}.png" for row in range(200)]
        samples.write_images(tmp_path / folder, paths)
        rows = [
            f"{path},{row % 2},{row // 2 % 2},{'test' if row < 80 else 'train'}"
            for row, path in enumerate(paths)
        ]
        (tmp_path / folder / "metadata.csv").write_text("\n".join(["path,label,site,split", *rows]))
    images = samples.write_images(tmp_path, ["cat.jpg", "dog.png"])
    for seed, name in enumerate(("skewed0", "skewed1", "balanced0", "balanced1")):
        points, labels = samples.blobs(80, classes=2, seed=seed)
        np.save(name, points)
    (tmp_path / "labels.csv").write_text(
        "\n".join(["label", *np.array(["automobile", "truck"])[labels]])
    )

    pages = [
        ROOT / "README.md",
        *(ROOT / "docs" / f"{n}.md" for n in ("probing", "audits", "export")),
    ]
    for command in (command for page in pages for command in commands(page)):
        if command[0] in ("run", "pretrain", "sweep"):  # The page's own overrides come last.
            command[2:2] = jobs.flags(tiny)
        if "mine.py" not in command:
            assert main(command) == 0, command

    names, run = {"jaxcl": jaxcl, "jax": jax, "images": images}, jaxcl.run
    monkeypatch.setattr(
        jaxcl, "run", lambda config, workdir, _: run(config, workdir, tiny), raising=False
    )
    for code in (*snippets("export.md")[:2], *snippets("python.md")):
        exec(code, names)
    assert names["features"].shape == (2, 16) and names["distances"].shape == (3, 3)
