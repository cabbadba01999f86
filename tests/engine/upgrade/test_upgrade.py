"""A store and a spool that the first release wrote, from the demo's simulated traffic."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import first_release
from tests.support.services import ROOT, unavailable
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.pipeline import work
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store, queue

RELEASE = "eaad21d"
PACKAGES = ("collector", "exporters", "vq", "dashboards")
OLD = "app != 'late'"


def summed(view, keys, columns, where="grain = 86400"):
    sums = ", ".join(f"toFloat64(sum({name})) AS all_{name}" for name in columns.split())
    return f"SELECT {keys}, {sums} FROM {view} WHERE {OLD} AND {where} GROUP BY ALL ORDER BY {keys}"


# Left out, as corrected: hosted energy now counts the prompt, and a unit's spend has its own time.
SAME = {
    "calls": f"SELECT id, user, cost_usd, cost_source FROM calls WHERE {OLD} ORDER BY id",
    "pool": "SELECT id, energy_j, carbon_g FROM calls WHERE pool != '' ORDER BY id",
    "call sums": summed(
        "call_sums", "bucket, app, model", "calls errors requests input_tokens cost_usd latency_s"
    ),
    "latency": f"""
        SELECT app, quantilesBFloat16Merge(0.5, 0.95, 0.99)(latency)[2] AS p95 FROM call_sums
        WHERE {OLD} AND grain = 3600 GROUP BY app ORDER BY app""",
    "units": summed(
        "unit_sums", "bucket, app, segment, variants",
        "units rated successes score_sum valued imputable checked incidents refusals",
    ),
    "spend": summed("unit_sums", "app", "calls token_usd gpu_usd idle_usd reported_usd"),
    "safety": summed(
        "finding_sums", "bucket, app, category", "checked weight flagged incident_weight"
    ),
    "health": summed("health_sums", "bucket, app", "replies unhealthy errored"),
    "labels": "SELECT call_id, category, label FROM review_labels FINAL",
    "incidents": f"SELECT id, status, findings FROM incidents WHERE {OLD} ORDER BY id",
    "silences": "SELECT target, reason FROM alert_silences FINAL",
    "grid": "SELECT zone, ts, g_per_kwh FROM grid_intensity ORDER BY zone, ts",
    "alerts": "SELECT id, fired_at FROM alerts WHERE fired_at IS NOT NULL ORDER BY id",
}  # fmt: skip


class Killed(BaseException):
    pass


def written_by_the_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE, *PACKAGES], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"the commit {RELEASE} is not in this clone")
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(folder / p) for p in PACKAGES)}
    command = [sys.executable, "-P", first_release.__file__, json.dumps(SAME)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_upgrade_keeps_everything_survives_kills_and_raises_no_alert(tmp_path, monkeypatch):
    before = written_by_the_release(tmp_path / "release")
    assert all(next(iter(columns.values())) for columns in before.values())
    # Prices have changed since, which must not rewrite what was spent.
    override = {"model": "*", "input_mtok": 99, "output_mtok": 99}
    settings = load_settings({"prices": {"overrides": [override]}})
    monkeypatch.setattr(work, "BATCH_CALLS", 1000)

    def killed_at(words):
        from vqmon_engine.store.backends import SessionPool

        def mortal(self, sql, read_only, run=SessionPool.run):
            reply = run(self, sql, read_only)
            if words in sql:
                raise Killed
            return reply

        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(SessionPool, "run", mortal)
            with open_store(settings) as store:
                Runner(store, settings).run_once()

    for words in ("EXISTS unit_parts", "CREATE TABLE IF NOT EXISTS unit_rows", "FROM unit_states"):
        killed_at(words)
    progress = []
    with open_store(settings) as store:
        assert queue.is_rebuilding(store)
        drain_spool(store, settings)
        assert Runner(store, settings).run_once(lambda *told: progress.append(told)) == {}
        after = {name: store.columns(sql) for name, sql in SAME.items()}
        late = store.rows("SELECT cost_usd, user FROM calls WHERE app = 'late' ORDER BY cost_usd")
        assert store.column("SELECT category FROM findings WHERE call_id = 'stored'") == ["pii"]
        assert "0.000001" in store.value("SELECT reason FROM dead_letters WHERE app = 'late'")
    assert late == [{"cost_usd": 1, "user": None}, {"cost_usd": 2, "user": None}]
    assert len({done for job, done, total in progress if job == "fold" and done < total}) > 1
    for name, columns in before.items():
        for column, cells in columns.items():
            if after[name][column] != cells:
                assert after[name][column] == pytest.approx(cells, rel=1e-6), f"{name}: {column}"
