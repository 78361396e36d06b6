"""The manual's examples run as written, a page at a time, on the synthetic shop's export."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from textwrap import dedent

import pytest
import typer.main

import endcap
from endcap.cli import main
from endcap.cli.app import COMMANDS, _app
from endcap.models import all_models
from endcap.models.base import MODELS
from endcap.shop.settings import ShopSettings

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a server, traffic or the reader's own file. Their packages' tests run them.
NOT_RUN = re.compile(
    r"on_cluster|--cluster|postgresql:|^(serve|demo|simulate|sync|experiment (size|estimate)) "
    r"|(_export|test|today)\.csv"
)


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [(kind, dedent(text)) for kind, text in found if re.fullmatch(language, kind)]


def commands(script):
    """What follows `endcap` on each line, up to any comment or redirection."""
    return re.findall(
        r"^(?:\w+=\S+ )*endcap (.*?)(?: +[#>&] .*| &)?$", script.replace("\\\n", ""), re.MULTILINE
    )


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def export(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    orders, products, _ = synthetic.write(folder)
    endcap.Shop.train(folder / "shop", orders, products).close()
    return folder


@pytest.fixture
def restored_models():
    all_models()
    known = set(MODELS)
    yield
    for name in set(MODELS) - known:
        del MODELS[name]


@pages_with("python|sh")
def test_the_examples_run(page, export, restored_models, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(export, tmp_path / "here"))
    names = {"__name__": "manual"}
    for language, text in blocks(page, "python|sh"):
        for example in [text] if language == "python" else commands(text):
            if NOT_RUN.search(example):
                continue
            if language == "python":
                exec(example, names)
            else:
                with pytest.raises(SystemExit) as ended:
                    main(shlex.split(example))
                assert ended.value.code == 0, example


@pages_with("sh")
def test_commands_have_the_flags_shown(page):
    root = typer.main.get_command(_app(COMMANDS))
    for line in [line for _, text in blocks(page, "sh") for line in commands(text)]:
        command, words = root, shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pages_with("toml")
def test_settings_are_valid(page, tmp_path):
    for _, text in blocks(page, "toml"):
        (tmp_path / "endcap.toml").write_text(text, encoding="utf-8")
        assert ShopSettings.of(tmp_path / "endcap.toml").model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_code_names_only_pages_that_exist():
    files = [file for file in (ROOT / "src").rglob("*") if file.suffix in (".py", ".html", ".js")]
    named = {
        name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text(encoding="utf-8"))
    }
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_python_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_python_reference.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["reference"](), "Run `make docs`."
    assert [name for name in endcap.__all__ if not re.search(rf"^### (endcap\.)?{name}$", page, re.M)] == []


def test_every_model_is_in_the_manual():
    manual = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    assert [name for name in all_models() if f"`{name}`" not in manual] == []
