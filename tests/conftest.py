import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest go first, so that parallel workers finish together."""
    longest = ("faults", "exporters", "demo", "dashboards")
    items.sort(key=lambda item: item.path.parent.name not in longest)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty VQMON_HOME and working folder, with none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith("VQMON_") and not name.startswith("VQMON_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("VQMON_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def settings():
    return load_settings()


@pytest.fixture
def store():
    """An empty store: embedded, or on the server that VQMON_TEST_CLICKHOUSE names.

    It is shared as `vqmon serve` shares it, so `cli` sees the same data.
    """
    server = os.environ.get("VQMON_TEST_CLICKHOUSE")
    database = f"vqmon_test_{uuid.uuid4().hex}"
    with pytest.MonkeyPatch.context() as patch:
        if server:
            patch.setenv("VQMON_STORE", f"{server.rstrip('/')}/{database}")
        with open_store(load_settings(), serving=True) as opened:
            yield opened
            if server:
                opened.execute(f"DROP DATABASE {database} SYNC")


@pytest.fixture
def cli():
    """Runs the `vqmon` command in a process of its own, and checks its exit code."""

    def run(*arguments, code=0, **options):
        command = [Path(sys.executable).with_name("vqmon"), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert result.returncode == code, result.stdout + result.stderr
        return result

    return run
