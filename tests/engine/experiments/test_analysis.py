import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import csv_rows
from tests.support.events import T0, call, feedback, run_jobs, write
from tests.support.traffic import DAY, arm
from vqmon.errors import SettingsError, VqmonError
from vqmon_engine.analysis.experiments.analysis import analyse
from vqmon_engine.analysis.experiments.settings import Experiment
from vqmon_engine.cli import ab as ab_command
from vqmon_engine.settings import load_settings


@pytest.fixture
def load(store, settings):
    def run(*events):
        write(store, [event for part in events for event in part])
        run_jobs(store, settings, "safety")
        return lambda name="test", *period, **chosen: analyse(
            store, settings, name, *period, chosen=Experiment(**chosen)
        )

    return run


def warns(analysis, words):
    return any(words in warning for warning in analysis.warnings)


def test_plain_events_with_no_settings_get_the_json_of_the_contract(store, cli, load):
    events = arm("control", 600, success=0.5) + arm("treatment", 600, success=0.7)
    load(events)
    result = json.loads(cli("ab", "test", "--json").stdout)

    arms = {e["id"]: e["experiments"]["test"] for e in events if e["type"] == "call"}
    control, treatment = (
        np.mean([e["score"] for e in events if arms.get(e.get("call_id")) == name])
        for name in ("control", "treatment")
    )
    score = result["arms"]["treatment"]["score"]
    assert score["difference"] == pytest.approx(treatment - control)
    assert 0 < score["low"] < 0.2 < score["high"]
    assert score["significant"] is True
    assert result["arms"]["treatment"]["cost"]["significant"] is False
    assert result["arms"]["treatment"]["vcr"]["difference"] is None
    assert (result["verdict"], result["primary"]) == ("ship", "score")
    assert "Ship treatment: it beats control on score" in cli("ab", "test").stdout
    [row] = [row for row in csv_rows(cli("ab", "test", "--csv")) if row["metric"] == "score"]
    assert float(row["difference"]) == result["arms"]["treatment"]["score"]["difference"]
    some_users = store.column("SELECT DISTINCT user FROM units ORDER BY cityHash64(user) LIMIT 30")
    few = cli("ab", "test", "--json", *(f"--where=user={user}" for user in some_users)).stdout
    assert sum(json.loads(few)["users"].values()) == len(some_users)
    assert "did you mean 'test'" in cli("ab", "tset", code=2).stderr


def test_verdicts(load):
    def test(name, users=1500, **treatment):
        usual = {"experiment": name, "value": 1, "leaks": 0.001, "cost": 0.25}
        return arm("control", users, **usual) + arm("new", users, **usual | treatment)

    ab = load(
        test("cheaper", 2500, cost=0.1),
        test("leaky", cost=0.1, leaks=0.06),
        test("dearer", cost=0.5),
        test("small", 300, success=0.76),
        test("unproven", 150, cost=0.003, success=0.9),
        arm("control", 30, experiment="alone"),
    )
    cheaper = ab("cheaper")
    assert (cheaper.verdict.call, cheaper.verdict.winner, cheaper.warnings) == ("ship", "new", [])
    assert cheaper.plain()["arms"]["new"]["incident_rate"]["guardrail"] == "passed"

    leaky = ab("leaky")
    assert leaky.arms["new"]["net_value"].low > 0
    assert leaky.verdict.summary.startswith("Don't ship: new fails the guardrail on incident rate")
    assert ab("leaky", guardrails={"incident_rate": 0.2}).verdict.call == "ship"
    assert ab("dearer").verdict.summary.startswith("Don't ship: new is worse than control on net")
    assert ab("dearer", control="new").verdict.winner == "control"

    assert ab("small").verdict.summary.startswith("Keep running for about")
    assert ab("small").verdict.days_left > 1
    assert "not yet shown to be within the margin" in ab("unproven").verdict.summary
    assert ab("cheaper", primary="score", min_effect="20%").verdict.call == "don't ship"
    assert ab("cheaper", guardrails={"carbon": "5%"}).verdict.call == "keep running"
    assert ab("alone").verdict.call == "keep running"


def test_more_arms_widen_the_intervals_and_the_best_one_ships(load):
    pair = arm("a", 800, value=1, cost=0.5) + arm("b", 800, value=1, cost=0.35)
    two = load(pair)()
    three = load(arm("c", 800, value=1, cost=0.2))()
    assert three.arms["b"]["vcr"].half_width > 1.04 * two.arms["b"]["vcr"].half_width
    assert (three.plan.control, three.verdict.winner) == ("a", "c")
    assert warns(three, "a is taken as the control")


def test_repeating_each_users_calls_adds_no_certainty(load):
    once = arm("control", 300, experiment="once") + arm("new", 300, experiment="once")
    often = [
        event
        | {"id": f"{event['id']}-{copy}", "experiments": {"often": event["user"].split("-")[0]}}
        for event in once
        if event["type"] == "call"
        for copy in range(10)
    ]
    ab = load(once, often)
    widths = [ab(name).arms["new"]["cost"].half_width for name in ("once", "often")]
    assert widths[1] == pytest.approx(widths[0], rel=0.2)
    assert ab("often").users() == {"control": 300, "new": 300}


def test_warnings(load):
    def pair(name, users, **new):
        shares = {"arm_shares": {name: 0.5}} if name in ("lossy", "ramped") else {}
        return arm("control", 1000, experiment=name, **shares) + arm(
            "new", users, experiment=name, success=0.9, **shares, **new
        )

    ramp = [call(user="late", experiments={"ramped": "new"}, arm_shares={"ramped": 0.9})]
    ab = load(
        pair("lossy", 700),
        pair("uneven", 200),
        pair("shy", 1000, rated=0.5),
        pair("ramped", 700),
        ramp,
    )
    assert warns(ab("lossy"), "Sample-ratio mismatch: users are split control 58.8%, new 41.2%")
    assert ab("lossy").verdict.call == "don't ship"
    assert warns(ab("uneven"), "if an even split was meant")
    assert ab("uneven").verdict.call == "ship"
    assert not warns(ab("uneven", weights={"control": 5, "new": 1}), "mismatch")
    assert warns(ab("shy"), "rated at different rates")
    assert ab("shy").verdict.summary.startswith("No verdict: new cannot be judged on score")
    assert not warns(ab("uneven"), "rated at different rates")
    assert warns(ab("ramped"), "weights changed")


def test_stray_and_switched_off_arms_are_left_out_but_a_large_unknown_one_is_a_mismatch(load):
    ab = load(arm("control", 400, success=0.4), arm("new", 400, success=0.8), arm("undefined", 2))
    for chosen in ({}, {"weights": {"control": 50, "new": 50, "old": 0}}):
        found = ab(**chosen)
        assert (found.verdict.call, list(found.arms)) == ("ship", ["new"])
        assert warns(found, "undefined (2 users) looks like a stray name")
    ab = load(arm("old", 100))
    assert ab(weights={"control": 1, "new": 1, "old": 0}).verdict.call == "ship"
    assert ab(weights={"control": 1, "new": 1}).verdict.call == "don't ship"


def test_a_cheap_arm_that_fails_or_is_partly_unpriced_does_not_ship(store, cli):
    Path("vqmon.toml").write_text("[value]\nsuccess_usd = 0.5\n")
    failing = arm("new", 300, experiment="failing", cost=0.002, rated=0, status="error", seed=1)
    events = [
        *arm("control", 600, experiment="failing"),
        *arm("new", 300, experiment="failing", cost=0.002),
        *(event | {"user": f"unlucky-{n}"} for n, event in enumerate(failing)),
        *arm("control", 600, experiment="blind", cost=0.3),
        *arm("new", 600, experiment="blind"),
    ]
    for event in events[-600:]:
        if event["type"] == "call":
            event |= {"cost_usd": None, "model": "nonesuch", "output_tokens": 9}
    write(store, events)
    run_jobs(store, load_settings())
    failing, blind = (json.loads(cli("ab", name, "--json").stdout) for name in ("failing", "blind"))
    assert failing["summary"].startswith("Don't ship: new fails the guardrail on error rate")
    assert failing["arms"]["new"]["error_rate"]["value"] == 0.5
    assert failing["monthly"]["new"]["net_value_usd"]["high"] < 0
    assert blind["summary"].startswith("No verdict: new cannot be judged on net value per user")
    assert "too few units are priced" in blind["arms"]["new"]["cost"]["withheld"]
    assert blind["monthly"]["new"]["cost_usd"] is None


def test_the_command_says_when_events_are_still_waiting(store, monkeypatch):
    monkeypatch.setattr(ab_command, "catch_up", lambda *_: None)  # as beside a running engine
    write(store, arm("control", 20))
    with pytest.raises(VqmonError, match="has reached the figures yet"):
        ab_command.command("test")


def test_users_in_two_arms_are_left_out_of_that_experiment_only(load):
    def turn(which, **who):
        return call(experiments={"test": which, "other": "control"}, cost_usd=500, **who)

    ab = load(
        arm("control", 50),
        arm("new", 50),
        [turn(which, user="both") for which in ("control", "new")],
        [turn(which, conversation="switched") for which in ("control", "new")],
    )
    assert (ab().data.crossed, ab().users()) == (2, {"control": 50, "new": 50})
    assert ab().arms["new"]["cost"].control_value < 0.02
    assert warns(ab(), "seen in two arms are left out: 2")
    assert (ab("other").data.crossed, ab("other").users()) == (0, {"control": 2})


def test_earlier_data_narrows_the_interval_around_the_true_effect(load):
    rng = np.random.default_rng(0)
    events = []
    for user in range(1200):
        habit, which = rng.uniform(1, 9), ("control", "new")[user % 2]
        events.append(call(user=f"u{user}", ts=T0 - DAY, duration_s=habit + rng.uniform(0, 1)))
        seconds = habit + rng.uniform(0, 1) + 0.2 * (which == "new")
        events.append(call(user=f"u{user}", experiments={"test": which}, duration_s=seconds))
    ab = load(events)
    raw, adjusted = (ab(cuped_days=days).arms["new"]["latency"] for days in (0, 14))
    assert adjusted.half_width < raw.half_width / 4
    assert 0 < adjusted.low < 0.2 < adjusted.high


def test_odd_names_stay_text_and_a_period_selects_units(load):
    name, odd = "it's {a:String} 100%s \\", "b'); {x:Y} --"
    ab = load(arm("control", 100, experiment=name), arm(odd, 100, experiment=name))
    assert ab(name).users() == {"control": 100, odd: 100}
    assert 30 < ab(name, T0 + DAY).users()[odd] < 70
    with pytest.raises(VqmonError, match="no calls in that period"):
        ab(name, T0 + 9 * DAY)


def test_the_job_stores_intervals_over_time_and_follows_new_data(store, settings):
    write(store, arm("control", 400, value=1, cost=0.5) + arm("new", 400, value=1, success=0.8))
    write(store, [call(experiments={"wide": str(n)}) for n in range(21)])
    run_jobs(store, settings, "experiments")
    looks = store.rows("SELECT * FROM experiment_intervals WHERE metric = 'vcr' ORDER BY ts")
    assert len(looks) > 10
    assert looks[2]["high"] - looks[2]["low"] > 2 * (looks[-1]["high"] - looks[-1]["low"])
    midway = analyse(store, settings, "test", 0, looks[7]["ts"])
    assert looks[7]["low"] == pytest.approx(midway.arms["new"]["vcr"].low)
    assert looks[7]["users"] == midway.users()["new"]
    verdicts = store.rows("SELECT * FROM experiments ORDER BY experiment")
    assert verdicts[0]["verdict"] == "ship"
    assert "21 arms" in verdicts[1]["summary"]

    late = call(user="late", experiments={"test": "new"}, ts=T0 + 3 * DAY)
    write(store, [late, feedback(call_id=late["id"], score=1)])
    run_jobs(store, settings, "experiments")
    assert store.column("SELECT DISTINCT users FROM experiment_results") == [401]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"primary": "vrc"}, "did you mean 'vcr'"),
        ({"guardrails": {"cost": "a bit"}}, "guardrails"),
        ({"weights": {"a": 0}}, "above 0"),
    ],
)
def test_bad_settings_are_named(table, words):
    with pytest.raises(SettingsError, match=words):
        load_settings({"experiments": {"test": table}})
