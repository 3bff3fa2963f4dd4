import re
from pathlib import Path

import pytest

import jaxcl
from jaxcl.methods import METHODS
from jaxcl.runtime.dotted import flatten
from tests.guides import PAGES_WITH_A_CONFIG, Guides, check_commands_parse

ROOT = Path(__file__).parents[1]
GUIDES = Guides(ROOT)


def test_every_setting_is_in_the_reference():
    text = (ROOT / "docs" / "configs.md").read_text()
    keys = set(flatten(jaxcl.default_config().to_dict()))
    keys |= {f"method.{name}" for method in METHODS.values() for name in method.model_fields}
    assert [key for key in sorted(keys) if f"`{key}`" not in text] == []


@pytest.mark.parametrize("page", GUIDES.pages, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_pmap_example_takes_a_step():
    GUIDES.check_pmap_example()


@pytest.mark.parametrize("page", PAGES_WITH_A_CONFIG)
def test_example_configs_train(page, tmp_path, tiny):
    GUIDES.check_config_trains(page, tmp_path, tiny)


@pytest.mark.parametrize(
    "page", [*GUIDES.pages, *sorted(ROOT.glob("configs/[a-z]*.py"))], ids=lambda p: p.name
)
def test_every_command_parses_and_names_real_settings(page):
    check_commands_parse(page)


@pytest.mark.recipes
def test_the_guides_commands_and_snippets_run_at_toy_size(tmp_path, tiny, monkeypatch):
    GUIDES.check_commands_and_snippets(tmp_path, tiny, monkeypatch)
