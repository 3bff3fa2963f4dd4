import re
from pathlib import Path

import pytest

import jaxcl
from jaxcl.methods import METHODS
from jaxcl.runtime.dotted import flatten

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


@pytest.mark.parametrize("page", ["configs.md", "methods.md", "sweeps.md"])
def test_example_configs_train(page, tmp_path, tiny):
    (tmp_path / "mine.py").write_text(snippets(page)[0])
    settings = tiny | {"model.encoder": "small", "tasks": []}
    assert (
        jaxcl.pretrain(tmp_path / "mine.py", tmp_path / "run", settings) / "checkpoints/6"
    ).exists()
