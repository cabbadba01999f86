import json
import random
import time

import pytest

from tests.support.alerts import alerts_at, only
from tests.support.events import call, run_jobs, write
from tests.support.serving import client_for
from vqmon import shares
from vqmon.errors import VqmonError
from vqmon_engine.analysis.experiments.rollout import current, load
from vqmon_engine.analysis.rollouts import log, publishing
from vqmon_engine.analysis.rollouts.job import guard_job, job
from vqmon_engine.jobs import Context
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.times import iso

START = int(time.time()) - 7200


def users(count, share, start, *, errors=0.01, app="shop", arm="new", name="e"):
    """A call from each, in the ten minutes from a minute after `start`."""
    rng = random.Random(f"{share} {start - START} {app}")
    for number in range(count):
        own, chance = (arm, share) if rng.random() < share else ("control", 1 - share)
        failed = rng.random() < (errors if own == arm else 0.01)
        yield call(
            ts=start + rng.uniform(60, 660), user=f"{app}-{start}-{number}", app=app,
            experiments={name: own}, arm_shares={name: chance}, status="error" if failed else "ok",
        )  # fmt: skip


def published(home):
    return {name: one.share for name, one in shares.read(home / shares.FILE).items()}


def at(store, settings, seconds, actor=log.ENGINE):
    return log.Log(store, settings, START + seconds, actor)


def test_people_start_promote_stop_and_release(store, cli, home):
    assert "no rollout yet" in cli("rollout", "stop", "e", code=2).stderr
    for steps in ("10,5", "0,50", "101", "half", "nan", "5,5", ""):
        refused = cli("rollout", "start", "e", "--arm", "new", "--steps", steps, code=2)
        assert "rising percentages" in refused.stderr
    endless = cli("rollout", "start", "e", "--arm", "new", "--min-time", "9999999w", code=2)
    assert "a year at most" in endless.stderr
    assert "is the control" in cli("rollout", "start", "e", "--arm", "control", code=2).stderr
    cli("rollout", "start", "e", "--arm", "new", "--steps", "0.5,50%", "--reason", "cheaper")
    assert published(home) == {"e": 0.005}
    assert "already rolling out" in cli("rollout", "start", "e", "--arm", "b", code=2).stderr
    assert "It waits for the first call" in cli("rollout", "status").stdout
    assert "did you mean 'e'" in cli("rollout", "promote", "ee", code=2).stderr
    seen = []
    for words in (["promote"], ["promote"], ["stop"], ["stop"], ["stop", "--release"]):
        cli("rollout", *words, "e")
        seen.append(published(home)["e"])
    assert seen == [0.5, 1, 0, 0, None]
    assert "was released" in cli("rollout", "promote", "e", code=2).stderr
    history = json.loads(cli("rollout", "status", "e", "--json").stdout)["history"]
    assert [s["action"] for s in history] == ["started", "raised", "shipped", "stopped", "released"]
    assert history[0]["reason"] == "cheaper"
    assert "command line" in history[0]["actor"]


def test_it_rises_on_evidence_and_is_rolled_back_when_it_begins_to_fail(store, settings, home):
    def run(seconds, *packages):
        run_jobs(store, settings, "rollouts", *packages, now=START + seconds)
        return store.rows("SELECT state, percent, waiting, reason FROM rollouts")[0]

    at(store, settings, 0, "ada").start("e", "new", (30, 50, 100), 900)
    write(store, users(1500, 0.3, START))
    assert run(700)["waiting"] == f"It waits for the step to last until {iso(START + 900)}."
    raised = run(901)
    assert (raised["percent"], published(home)) == (50, {"e": 0.5})
    assert "4% on error rate" in raised["reason"]
    write(store, users(100, 0.5, START + 901))
    waiting = run(2000)["waiting"]
    assert "100 users of new in this step" in waiting
    assert "evidence that error rate is at most 2% worse" in waiting

    # The good calls arrived earlier, and the fold has not seen the new ones.
    store.execute(
        "INSERT INTO raw_calls SELECT * REPLACE (arrived - 900 AS arrived) FROM raw_calls"
    )
    store.execute("OPTIMIZE TABLE raw_calls FINAL")
    write(store, users(360, 0.5, START + 2000, errors=0.5))
    guard_job.tick(Context(store, settings, START + 2700))
    assert published(home) == {"e": 0}
    assert "of the calls of its latest" in current(store, "e").reason

    run(2800, "experiments", "alerts")
    [alert] = store.rows("SELECT * FROM alerts WHERE kind IN ('rollback', 'guardrail')")
    assert (alert["state"], alert["severity"]) == ("firing", "critical")
    assert alert["summary"] == "The rollout of new in e was rolled back from 50% of users."
    at(store, settings, 3000).start("e", "new", (1, 100), 0)
    run(3100, "alerts")
    assert store.column("SELECT state FROM alerts WHERE kind = 'rollback'") == ["resolved"]
    assert published(home) == {"e": 0.01}  # what the first try did counts no more


def test_apps_that_do_not_follow_and_unknown_arms_show(store, settings, cli):
    at(store, settings, 0).start("e", "new", (50, 100), 0)
    at(store, settings, 0).start("typo", "nwe", (10, 100), 0)
    at(store, settings, 0).start("unused", "new", (10, 100), 0)
    write(store, users(300, 0.5, START))
    write(store, users(30, 0.1, START, app="deaf"))
    write(store, users(30, 0.5, START, name="typo"))
    run_jobs(store, settings)
    status = json.loads(cli("rollout", "status", "--json").stdout)["rollouts"]
    (deaf,), (typo,), (unused,) = (one["warnings"] for one in status)
    assert deaf.startswith("The app deaf does not follow the rollout's 50% for new")
    assert "every app to follow" in status[0]["waiting"]
    assert "gives nobody the arm nwe: all its users get control or new" in typo
    assert unused.startswith("No call has been in this experiment")
    doctor = " ".join(cli("doctor", code=1).stdout.split())
    assert all(warning[:50] in doctor for warning in (deaf, typo, unused))
    cli("rollout", "stop", "typo")
    assert "Did you mean 'new'?" in cli("rollout", "start", "typo", "--arm", "nwe").stderr


def test_of_decisions_taken_at_once_the_stop_counts(store, settings, home):
    first = at(store, settings, 0).start("e", "new", (1, 10, 100), 0)
    assert [at(store, settings, s).promote(first).percent for s in (5, 6)] == [10, 10]
    second = current(store, "e")
    heard = shares.read(home / shares.FILE)
    # From an engine whose clock is slow, and which still knows only the first step.
    at(store, settings, -60).take_back(first, "rolled back")
    with pytest.raises(log.OvertakenError, match="rolled back meanwhile"):
        at(store, settings, 9).promote(second)
    assert [one.percent for one in load(store, history=True)] == [1, 10, 0]
    assert shares.newest(heard, shares.read(home / shares.FILE))["e"].share == 0


def test_a_decision_is_published_after_a_kill_and_a_lost_file_is_written_again(
    store, settings, home, monkeypatch
):
    def killed(*_):
        raise VqmonError("killed")

    guard_job.tick(Context(store, settings, START))
    with monkeypatch.context() as patch:
        patch.setattr(publishing, "publish", killed)
        with pytest.raises(VqmonError):
            at(store, settings, 0).start("e", "new", (100,), 0)
    assert not (home / shares.FILE).exists()
    for damage in (lambda file: file.write_text("{"), lambda file: file.unlink(), lambda _: None):
        guard_job.tick(Context(store, settings, START))
        assert published(home) == {"e": 1}
        damage(home / shares.FILE)


def test_the_jobs_ask_the_store_nothing_while_no_rollout_runs(store, settings, monkeypatch):
    if store.kind == "server":
        pytest.skip("on a server, another machine may start one")
    first = at(store, settings, 0).start("e", "new", (1, 100), 0)
    at(store, settings, 1).take_back(first, "stopped")
    assert Runner(store, settings, [guard_job, job]).run_once() == {}
    client = client_for(store)
    with monkeypatch.context() as patch:
        patch.setattr(store, "execute", lambda sql, **_: pytest.fail(sql))
        for one in (guard_job, job):
            one.tick(Context(store, settings, START))
        assert client.get(shares.ROUTE).json()["rollouts"]["e"]["share"] == 0


def test_the_write_token_reads_the_shares_and_stops_nothing(store):
    client = client_for(store, serve={"token": "all", "write_token": "app"})
    app, person = ({"Authorization": f"Bearer {token}"} for token in ("app", "all"))
    assert client.get(shares.ROUTE).status_code == 401
    assert client.get(shares.ROUTE, headers=app).json() == {"rollouts": {}}
    at(store, load_settings(), 0).start("it's {a:String}", "new", (1, 100), 0)

    def stop(name, headers):
        return client.post("/api/rollouts/stop", json={"experiment": name}, headers=headers)

    assert stop("it's {a:String}", app).status_code == 403
    assert stop("other", person).status_code == 404
    assert stop("it's {a:String}", person).json()["actor"] == "the page"
    assert shares.decode(client.get(shares.ROUTE, headers=app).content).popitem()[1].share == 0


@pytest.mark.parametrize("at_once", [False, True])
def test_a_rule_can_announce_that_an_arm_has_shipped(store, at_once):
    settings = only(news={"type": "shipped"})
    if at_once:
        at(store, settings, 100).start("e", "new", (100,), 0)
    else:
        started = at(store, settings, 0).start("e", "new", (50, 100), 0)
        assert alerts_at(store, settings, START + 50) == []
        at(store, settings, 100).promote(started)
    [alert] = alerts_at(store, settings, START + 200)
    assert (alert["state"], alert["kind"]) == ("firing", "shipped")
    assert alert["summary"] == "The rollout of new in e has shipped to all users."
    assert [a["state"] for a in alerts_at(store, settings, START + 90_000)] == ["resolved"]
