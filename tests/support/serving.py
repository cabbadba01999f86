"""Runs the service: as a process of its own, or in this one."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import httpx2
from fastapi.testclient import TestClient

from tests.support.servers import Server
from tests.support.services import free_port
from vqmon_engine.service.access import Access
from vqmon_engine.service.app import create_app
from vqmon_engine.settings import load_settings


def client_for(store, host="127.0.0.1", **settings):
    """A client of the routes, as if they listened on `host`. No job runs."""
    loaded = load_settings(settings)
    app = create_app(store, loaded, Access(loaded, host))
    return TestClient(app, base_url="http://localhost:8765", follow_redirects=False)


@contextlib.contextmanager
def serving():
    """`vqmon serve` on VQMON_HOME. Yields a client, whose `process` is the server."""
    port = free_port()
    command = [Path(sys.executable).with_name("vqmon"), "serve", "--port", str(port)]
    with (
        Server(command, port, Path(os.getcwd(), "serve.log")) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        assert client.get("/readyz").status_code == 200
        client.process = server.process
        yield client


def run_python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )
    assert result.returncode == 0, result.stderr
    return result
