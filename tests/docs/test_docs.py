"""The manual's examples run, and its links, commands and settings exist."""

import functools
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib

import pytest
import typer

from tests.support.chat_server import chat_server
from tests.support.manual import blocks
from tests.support.services import ROOT
from vqmon.events import Call, Drop, Feedback, Gpu, decode
from vqmon.settings import Settings
from vqmon_engine import cli
from vqmon_engine.settings import SECTIONS, load_settings

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*.md")]
# test_guides.py runs the first two, and the ledger test the third.
RUN_ELSEWHERE = ("tutorial.md", "recipes.md", "frameworks.md")


@pytest.fixture
def chat_url():
    with chat_server() as address:
        yield f"http://{address}/v1"


def with_blocks(language):
    pages = [page for page in PAGES if blocks(page, language) and page.name not in RUN_ELSEWHERE]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@with_blocks("python")
def test_python_examples_run(page, tmp_path, chat_url):
    check = "import vqmon, vqmon._runtime as r; vqmon.flush(1); assert not r.internal_errors()"
    (tmp_path / "example.py").write_text("\n".join([*blocks(page, "python"), check]))
    environment = os.environ | {"OPENAI_BASE_URL": chat_url, "OPENAI_API_KEY": "unused"}
    result = subprocess.run(
        [sys.executable, "example.py"], env=environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


@with_blocks("toml")
def test_settings_examples_are_valid(page):
    for block in blocks(page, "toml"):
        given = tomllib.loads(block)
        if "project" not in given:
            load_settings(given)


def test_event_examples_are_valid():
    (block,) = blocks(ROOT / "docs" / "events.md", "json")
    assert [type(decode(line.encode())) for line in block.splitlines()] == [Call, Feedback]


@functools.cache
def root_command():
    return typer.main.get_command(cli.application())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_their_flags_exist(page):
    text = page.read_text()
    lines = re.findall(r"`vqmon ([a-z][^`]*)`", text)
    lines += re.findall(r"^vqmon ([a-z].*)", "".join(blocks(page, "(?:sh|bash|console)")), re.M)
    for line in lines:
        command, words = root_command(), shlex.split(line.rstrip("\\"), comments=True)
        command = command.commands[words.pop(0)]
        if words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        flags = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) <= flags | {"--help"}, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_api_reference_is_made_from_docstrings_that_explain_every_argument():
    page = runpy.run_path(str(ROOT / ".ci" / "api_reference.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text(), "run make generate"


def test_every_page_is_listed_in_the_readme():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_event_field_and_setting_is_documented():
    events, settings = ((ROOT / "docs" / name).read_text() for name in ("events.md", "settings.md"))
    fields = {name for kind in (Call, Feedback, Gpu, Drop) for name in kind.__struct_fields__}
    assert [name for name in fields if f"`{name}`" not in events] == []
    assert [name for name in Settings.model_fields if f"`{name}`" not in settings] == []
    assert [name for name in SECTIONS if f"`[{name}]`" not in settings] == []
