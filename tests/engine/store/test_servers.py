"""Servers that are old, or that stand behind a load balancer."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.balancer import Balancer
from tests.support.clickhouse_front import Front
from tests.support.events import GPT4O, call, run_jobs, write
from tests.support.loopback import on_loopback
from vqmon.errors import VqmonError
from vqmon_engine.settings import load_settings
from vqmon_engine.store import StoreError, open_store
from vqmon_exporters.clickhouse import ClickHouseExporter
from vqmon_model import replicas


@pytest.fixture
def balancer(tmp_path):
    with Front(tmp_path / "clickhouse") as front, Balancer(f"{front.url}/lagging") as running:
        yield running


def test_figures_hold_behind_a_balancer_whose_replicas_lag_and_fail(balancer, monkeypatch):
    settings = load_settings({"store": balancer.url})
    exporter = ClickHouseExporter(balancer.url, settings)
    first, second = balancer.replicas.values()

    def add_two_calls():
        write(store, [call(**GPT4O, cost_usd=1)])
        exporter.send([json.dumps(call(**GPT4O, cost_usd=2)).encode()])
        run_jobs(store, settings)
        return store.value("SELECT sum(cost_usd) FROM call_sums WHERE grain = 86400")

    def stored():
        return [replica.value("SELECT count() FROM calls") for replica in (first, second)]

    with open_store(settings) as store:
        assert (add_two_calls(), stored()) == (3, [2, 0])
        balancer.sticky = True
        assert (add_two_calls(), stored()) == (6, [4, 0])

        balancer.up = "b"
        with pytest.raises(StoreError, match="replica in use has gone"):
            store.value("SELECT 1")
        with pytest.raises(VqmonError, match="replica in use has gone"):
            exporter.send([json.dumps(call()).encode()])
        assert store.value("SELECT count() FROM calls") == 4
        assert (add_two_calls(), stored()) == (9, [4, 6])

        balancer.up = "ab"
        with monkeypatch.context() as patch:
            patch.setattr(store.backend._idle[False][-1]._replica, "_pinned_at", -replicas.PIN_S)
            assert store.value("SELECT count() FROM calls") == 6
        assert stored() == [6, 6]
    exporter.close()


def test_an_old_server_gets_one_message_and_nothing_else(cli, settings, monkeypatch):
    asked = []

    class Old(BaseHTTPRequestHandler):
        def do_POST(self):
            sql = self.rfile.read(int(self.headers["Content-Length"] or 0))
            asked.append(sql.split()[0])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"25.3.2.39\tUTC\n" if b"version()" in sql else b"")

    with on_loopback(Old) as server:
        url = f"clickhouse://127.0.0.1:{server.server_port}/vqmon"
        monkeypatch.setenv("VQMON_STORE", url)
        (message,) = cli("compute", code=2).stderr.splitlines()
        with pytest.raises(VqmonError, match=r"needs 25\.8 or later"):
            ClickHouseExporter(url, settings).send([json.dumps(call()).encode()])
    assert "is 25.3.2.39, and vqmon needs 25.8 or later" in message
    assert set(asked) == {b"SELECT"}
