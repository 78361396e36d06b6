"""The manual's Python examples run as written, a page at a time, on the synthetic shop's export."""

import re
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

import endcap
from endcap.models import all_models
from endcap.models.base import MODELS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_SCHEDULER = "cluster.md"  # tests/compute makes the same calls on a real one


def examples(page):
    return [dedent(block) for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.fixture(scope="module")
def export(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    orders, products, _ = synthetic.write(folder)
    endcap.Shop.train(folder / "shop", orders, products).close()
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name != NEEDS_A_SCHEDULER],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, export, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(export, tmp_path / "here"))
    all_models()
    known, names = set(MODELS), {"__name__": "manual"}
    try:
        for example in examples(page):
            exec(example, names)
    finally:
        for name in set(MODELS) - known:
            del MODELS[name]
    assert set(names) - {"__name__", "__builtins__"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_model_is_in_the_manual():
    manual = (ROOT / "docs" / "models.md").read_text()
    assert [name for name in all_models() if f"`{name}`" not in manual] == []
