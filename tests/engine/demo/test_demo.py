import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from tests.support.services import free_port
from vqmon_engine.demo import story

DAY = 86_400
ONSETS = ("since", "since_earliest", "since_latest")
# What each planted change may set off. A costlier model is also a shift in cost.
CAUSES = {
    "support-bot": ({"vcr", "vq", "drift"}, story.COSTLIER_MODEL_DAYS),
    "sales-assistant": ({"incident_rate", "vq"}, story.LEAK_DAYS),
    "docs-search": ({"drift"}, story.NEW_TOPIC_DAYS),
}


def test_the_demo_finds_the_four_planted_things_and_raises_nothing_else(cli, home):
    started = time.time()
    # The user's own destinations, which nothing simulated may reach.
    own = {"VQMON_EXPORT": f"http://127.0.0.1:{free_port()}", "VQMON_USER_KEY": "key"}
    command = [Path(sys.executable).with_name("vqmon"), "demo", "--port", "0"]

    def inside(*arguments):
        with mock.patch.dict(os.environ, VQMON_HOME=str(home / "demo")):
            return cli(*arguments)

    def rows(sql):
        return list(map(json.loads, inside("query", "--json", sql).stdout.splitlines()))

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | own) as demo:
        try:
            assert any(re.search(r"http://127", line) for line in demo.stderr)
            assert any("All done" in line for line in demo.stderr)
            live = f"SELECT id FROM calls WHERE ts > {time.time() - 5} AND input_tokens > 0"
            assert any(rows(live) or time.sleep(1) for _ in range(30))
            planted = "FROM alerts WHERE rule != 'rollback'"
            onsets = ", ".join(f"toUInt32({name}) AS {name}" for name in ONSETS)
            alerts = rows(f"SELECT rule, app, state, {onsets}, cause {planted}")
            notified = rows(f"SELECT app {planted} AND part_of IS NULL ORDER BY app")
            rollbacks = rows("SELECT subject FROM alerts WHERE rule = 'rollback'")
            rollouts = rows("SELECT arm, state, actor FROM rollouts ORDER BY arm")
            incidents = rows("SELECT app, category FROM incidents")
            drift = rows("SELECT app, series, summary FROM drift_findings")
            result = json.loads(inside("ab", story.EXPERIMENT, "--json").stdout)
            assert rows("SELECT job FROM job_status WHERE error != ''") == []
            assert rows("SELECT DISTINCT environment FROM calls") == [{"environment": "simulated"}]
            assert "already running" in cli("demo", code=2).stderr
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert {path.name for path in home.iterdir()} <= {"demo", "demo.lock"}

    for alert in alerts:
        rules, days = CAUSES[alert["app"]]
        assert alert["rule"] in rules, alert
        onset = started - days * DAY
        # A rare leak, or a small fall in VQ, is hard to date. Its range must then say so.
        assert abs(alert["since"] - onset) < DAY / 4 or (
            alert["rule"] in ("incident_rate", "vq")
            and alert["since_earliest"] <= onset <= alert["since_latest"]
        ), alert
    assert [alert["app"] for alert in notified] == sorted(CAUSES)
    firing = {(a["app"], a["rule"]): a["cause"] for a in alerts if a["state"] == "firing"}
    assert story.ARMS["control"] in firing["support-bot", "vcr"]
    assert {("sales-assistant", "incident_rate"), ("docs-search", "drift")} <= firing.keys()
    assert incidents == [{"app": "sales-assistant", "category": "pii"}]
    for finding in drift:
        assert {"docs-search": "topic", "support-bot": "cost"}[finding["app"]] in finding["series"]
    assert rollbacks == [{"subject": "flex-tier: flex"}]
    assert rollouts == [
        {"arm": "flex", "state": "rolled back", "actor": "vqmon"},
        {"arm": "short", "state": "shipped", "actor": "vqmon"},
    ]
    assert result["verdict"] == "ship"
    assert result["arms"]["mini"]["vcr"]["low"] > 0


def test_it_deletes_no_folder_that_it_did_not_make(cli, home):
    (home / "demo").mkdir(parents=True)
    (home / "demo" / "mine.txt").touch()
    assert "was not made by the demo" in cli("demo", code=2).stderr
    assert (home / "demo" / "mine.txt").exists()
