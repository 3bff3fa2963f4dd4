"""What the release's README and docs show must keep working."""

import importlib
import inspect
import re

import pytest

import jaxcl
from jaxcl.methods import METHODS
from jaxcl.runtime.dotted import flatten
from tests.guides import PAGES_WITH_A_CONFIG, Guides, check_commands_parse


@pytest.fixture
def guides(release):
    return Guides(release)


def table_rows(page):
    return [line.split("|")[1:-1] for line in page.read_text().splitlines() if line[:1] == "|"]


def test_every_command_parses_and_names_real_settings(guides):
    assert len(guides.pages) == 17
    for page in guides.pages:
        check_commands_parse(page)


def test_every_setting_is_still_one(guides):
    cells = " ".join(row[0] for row in table_rows(guides.docs / "configs.md"))
    documented = set(re.findall(r"`(\w+\.[\w.]+)`", cells)) - {"sweep.grid"}  # That is a section.
    known = set(flatten(jaxcl.default_config().to_dict()))
    known |= {f"method.{name}" for method in METHODS.values() for name in method.model_fields}
    assert len(documented) > 100 and documented - known == set()


def test_every_function_takes_its_arguments_and_every_part_imports(guides):
    rows = table_rows(guides.docs / "python.md")
    calls = re.findall(r"`(\w+)\((.*?)\)`", " ".join(row[1] for row in rows))
    assert len(calls) == 16
    for name, arguments in calls:
        names = re.findall(r"\w+", re.sub(r"\(.*\)", "", arguments))
        assert set(names) <= set(inspect.signature(getattr(jaxcl, name)).parameters), name

    parts = {row[0].strip("` "): row[1] for row in rows if "`jaxcl." in row[0]}
    assert len(parts) == 7
    for path, text in parts.items():
        names = set(re.findall(r"`(\w+)`", text)) - {"axis_name", "pmap"}  # Those are JAX's.
        module = importlib.import_module(path)
        assert [name for name in names if not hasattr(module, name)] == []


def test_the_pmap_example_takes_a_step(guides):
    guides.check_pmap_example()


@pytest.mark.parametrize("page", PAGES_WITH_A_CONFIG)
def test_example_configs_train(guides, page, tmp_path, tiny):
    guides.check_config_trains(page, tmp_path, tiny)


@pytest.mark.recipes
def test_the_commands_and_snippets_run_at_toy_size(guides, tmp_path, tiny, monkeypatch):
    guides.check_commands_and_snippets(tmp_path, tiny, monkeypatch)
