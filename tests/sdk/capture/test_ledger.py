"""Every client and framework against providers that keep their own ledger, through to the store."""

import json
import os
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path
from pkgutil import iter_modules

import pytest
from packaging.version import Version

from tests.support.ledger import plain_http, wrappers  # noqa: F401  (they add their apps)
from tests.support.ledger.apps import APPS
from tests.support.ledger.frameworks import NOTE, STEPS
from tests.support.services import ROOT
from vqmon import _clients, _frameworks

FILES = [
    import_module(f"{package.__name__}.{file.name}")
    for package in (_frameworks, _clients)
    for file in iter_modules(package.__path__)
]
VERSIONS = {name: span for file in FILES for name, span in getattr(file, "VERSIONS", {}).items()}
SUMS = """
SELECT app, toUInt32(sum(ifNull(input_tokens, 0))) AS inputs,
    toUInt32(sum(ifNull(output_tokens, 0))) AS outputs, sum(cost_usd) AS usd,
    groupUniqArrayIf(status, kind != 'tool') AS statuses,
    groupUniqArrayIf(cost_source, kind = 'llm') AS sources,
    groupUniqArrayIf(unpriced_reason, kind = 'llm') AS reasons
FROM calls GROUP BY app
"""
CALLS = """
SELECT id, parent_id, app, kind, name, status, mapContains(params, 'timing') AS is_inferred,
    input_text, output_text
FROM raw_calls FINAL
"""


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    """The providers' ledger and vqmon's sums. The apps have a process of their own."""
    folder = tmp_path_factory.mktemp("ledger")
    environment = {name: text for name, text in os.environ.items() if not name.startswith("VQMON_")}
    environment |= {"VQMON_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT)}

    def run(*command):
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(os.environ.get("VQMON_TEST_CLIENTS_PYTHON", sys.executable), "-m", "tests.support.ledger")
    vqmon = Path(sys.executable).with_name("vqmon")
    run(vqmon, "compute")
    sums = map(json.loads, run(vqmon, "query", "--json", SUMS).splitlines())
    calls = map(json.loads, run(vqmon, "query", "--json", CALLS).splitlines())
    ledger = json.loads((folder / "ledger.json").read_text())
    return ledger | {"calls": {call["id"]: call for call in calls}}, {
        row["app"]: row for row in sums
    }


@pytest.mark.parametrize("name", [*(f"{client}: {use}" for client, use in APPS), "manual"])
def test_the_store_agrees_with_the_ledger(books, name):
    ledger, sums = books
    assert name not in ledger["failures"], ledger["failures"][name]
    bill, ours = ledger["bills"][name], sums[name]
    assert (ours["inputs"], ours["outputs"]) == (bill["input_tokens"], bill["output_tokens"])
    assert ours["statuses"] == ["ok"]
    if "ollama" in name.lower():
        assert (ours["usd"], ours["reasons"]) == (None, ["self-hosted"])
    else:
        assert ours["usd"] == pytest.approx(bill["usd"], abs=1e-8)
        assert not any(ours["reasons"])
        assert set(ours["sources"]) <= {"list_price", "reported"}


@pytest.mark.parametrize("name", STEPS)
def test_each_step_of_an_agent_appears_once(books, name):
    calls = books[0]["calls"]

    def path(call):
        marks = "failed " * (call["status"] != "ok") + "inferred " * call["is_inferred"]
        parent, own = calls[call["parent_id"]], f"{marks}{call['kind']} {call['name']}"
        return f"{path(parent)} > {own}" if parent["parent_id"] else own

    ours = [call for call in calls.values() if call["app"] == name]
    steps = [call for call in ours if call["parent_id"] and call["kind"] != "llm"]
    assert sorted(map(path, steps)) == STEPS[name]
    assert sum(not call["parent_id"] for call in ours) == 1
    for step in steps:
        if step["kind"] == "retrieval" or step["name"] == "hours":
            assert NOTE in step["output_text"]
            assert ("Monday" if step["kind"] == "tool" else "When") in step["input_text"]


def test_a_structured_output_is_kept(books):
    (call,) = (call for call in books[0]["calls"].values() if "structured output" in call["app"])
    assert call["output_text"] == '{"day": "Monday"}'


def test_nothing_went_wrong_in_vqmon(books):
    assert books[0]["errors"] == {}


@pytest.mark.parametrize("name", VERSIONS)
def test_the_installed_version_is_in_the_stated_range(name):
    oldest, newest = (Version(version).release for version in VERSIONS[name])
    assert oldest <= Version(metadata.version(name)).release[:2] <= newest


def test_the_manual_lists_what_is_tested():
    clients = {}
    for client, use in APPS:
        what, _, how = use.partition(" +")
        clients.setdefault(client, {}).setdefault(what, []).extend([how] if how else [])
    lines = ["| Package | Versions | Equal to the ledger |", "| --- | --- | --- |"]
    for client, uses in clients.items():
        versions = " to ".join(
            dict.fromkeys(
                VERSIONS.get(client, ["no patch of its own" if client != "urllib" else "any"])
            )
        )
        listed = [
            f"{what} (also {', '.join(ways)})" if ways else what for what, ways in uses.items()
        ]
        lines.append(f"| `{client}` | {versions} | {'; '.join(listed)} |")
    table = "\n".join(lines)
    assert table in (ROOT / "docs/capture.md").read_text(), f"The table should be:\n{table}"
