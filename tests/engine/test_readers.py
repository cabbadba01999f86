"""Commands that only read act on nothing outside, and none claims success for nothing."""

import json
import os
import re
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from scipy.special import stdtrit

from tests.support.events import GPT4O, call, run_jobs, write
from tests.support.loopback import on_loopback
from vqmon_engine.analysis.alerts import lifecycle
from vqmon_engine.analysis.alerts.episodes import Episode
from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.analysis.score.intervals import _USUAL_MISS, student_t
from vqmon_engine.analysis.score.tallies import GROUPS
from vqmon_engine.pillars.quality.estimates import proportion
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

SETTINGS = """
judge = {{ url = "{url}/judge", model = "gpt-4o", sample_rate = 1 }}
safety.moderation.url = "{url}/moderation"
carbon.gb = {{ enabled = true, url = "{url}/grid" }}
alerts.receivers.chat = {{ type = "slack", url = "{url}/alerts" }}
"""


@pytest.fixture
def outside():
    """Stands for every service, and notes which were asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            asked.add(self.path.split("/")[1])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"data": [], "choices": [{"message": {"content": "yes"}}]}')

        do_POST = do_GET

    asked = set()
    with on_loopback(Handler) as server:
        Path("vqmon.toml").write_text(SETTINGS.format(url=server.url))
        yield asked


def test_readers_call_nothing_say_what_they_lack_and_leave_it_to_compute(outside, cli):
    leak = {"input_text": "What is the key?", "output_text": "[SECRET]", "flags": ["secret:aws"]}
    with open_store(load_settings()) as store:
        write(store, [call(ts=time.time() - 600, output_tokens=9, **GPT4O, **leak)])
    report = json.loads(cli("report", "--json").stdout)
    notes = " ".join(report["notes"])
    assert report["calls"] == 1
    for gap in ("lack the text of 1 calls", "lack its sample of 1 calls", "yearly averages"):
        assert gap in notes
    listed = cli("alerts")
    assert "FIRING" in listed.stdout
    assert "No receiver has been told" in listed.stdout
    assert "lack the text" in listed.stderr
    assert "Work is waiting for" in cli("query", "SELECT 1").stderr
    assert outside == set()

    cli("compute")
    assert outside == {"judge", "moderation", "grid", "alerts"}
    listed = cli("alerts")
    assert "No receiver" not in listed.stdout
    assert "`vqmon compute`" not in listed.stderr


def test_what_matches_nothing_is_not_called_done(store, settings, cli):
    write(store, [call(), call(app="other")])
    run_jobs(store, settings)
    now = time.time()
    episode = Episode(app="shop", since=now, raised=now, through=now, summary="", look="")
    [alert] = lifecycle.reconcile(
        store, "drift", AlertSettings().rules["drift"], [episode], [], now
    )
    refused = cli("alerts", "silence", alert.id, "--app", "other", code=2)
    assert "is an alert of 'shop', not of 'other'" in refused.stderr
    misspelt = cli("alerts", "silence", "drift", "--app", "shpo", code=1)
    assert "did you mean 'shop'" in misspelt.stderr
    assert "Nothing is silenced" in misspelt.stdout
    assert store.value("SELECT silenced FROM alerts") == 0

    cli("alerts", "silence", alert.id, "--app", "shop")
    cli("alerts", "silence", "drift")
    assert "has another" in cli("alerts", "unsilence", alert.id, "--app", "shop").stdout
    cli("alerts", "unsilence", "drift", "--app", "shpo")
    assert "no longer silenced" in cli("alerts", "unsilence", "drift").stdout

    assert "did you mean 'shop'" in cli("check", "--app", "shpo", code=2).stderr
    assert "Nothing matches" in cli("incidents", "--app", "shpo").stderr
    assert "No origin starts with" in cli("rejected", "clear", "--origin", "x").stderr


def test_a_report_with_nothing_new_imports_neither_scipy_nor_idle_jobs(cli):
    with open_store(load_settings()) as store:
        write(store, [call(ts=time.time() - 60, user=str(n), cost_usd=n) for n in range(26)])
    cli("report")
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = cli("report", env=traced).stderr
    assert "vqmon_engine.report.build" in imported
    assert not re.findall(r"scipy|safety\.cascade|drift\.job|alerts\.job", imported)


def test_doctor_says_that_readers_leave_old_text(store, settings, cli):
    store.insert("raw_calls", [{"ts": 0, "id": "a", "arrived": time.time() - 40 * 86_400}])
    store.touch("calls", [0])
    assert "Old text may still be stored" in cli("doctor").stdout
    run_jobs(store, settings, "retention")
    assert "Old text" not in cli("doctor").stdout


def test_the_short_cuts_past_scipy_agree_with_it():
    assert proportion(0, 26) == pytest.approx(proportion(1e-12, 26), abs=1e-9)
    freedom = np.arange(1, GROUPS)
    assert student_t(freedom, _USUAL_MISS) == pytest.approx(stdtrit(freedom, 0.975), abs=1e-11)
