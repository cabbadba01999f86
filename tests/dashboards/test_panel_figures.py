import random

import pytest

from tests.support.events import GPT4O, T0, call, feedback, run_jobs, write
from tests.support.grafana_queries import check_panels, check_surroundings
from vqmon_dashboards.catalogue import PANELS, sql
from vqmon_dashboards.catalogue.framing import MARKS
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.settings import load_settings
from vqmon_model.notation import METRICS

DAY_S = 86_400


def rows(store, name, start=T0, end=T0 + DAY_S, **labels):
    return store.rows(sql.fill(PANELS[name].sql, start, end, labels))


def test_an_empty_store_gives_every_shape_and_no_made_up_figure(store):
    found = check_panels(store, T0, T0 + 30 * DAY_S)
    shown = {title: found[title][0]["value"] for title in found if found[title]}
    assert {title for title, value in shown.items() if value is not None} == {
        "Calls", "Model requests", "Firing alerts", "Open incidents", "Dropped events",
        "Rejected events", "Unmatched feedback", "Failing jobs",
    }  # fmt: skip
    assert not any(shown.values())
    others = check_surroundings(store, T0, T0 + 30 * DAY_S)
    assert [name for name in others if others[name]] == ["by", "vqmon-engine-stopped"]


def test_any_range_counts_each_call_once(store, settings):
    rng = random.Random(1)
    times = [T0 + rng.randrange(20 * DAY_S) for _ in range(1500)]
    write(store, [call(ts=ts, model=f"m{rng.randrange(12)}", cost_usd=1) for ts in times])
    run_jobs(store, settings)
    for windows in (1, 5, 12, 40, 288, 300, 900, 2000, 4000, 5000):
        for start in (T0 + DAY_S, T0 + 300 * rng.randrange(600)):
            end = start + 300 * windows
            expected = sum(start <= ts < end for ts in times)
            # The ends widen to whole five minutes.
            assert (
                rows(store, "calls", start + 299, end - 299 * (windows > 1))[0]["value"] == expected
            )
            assert (rows(store, "cost", start, end)[0]["value"] or 0) == expected
    [widened] = rows(store, "calls", T0 + 100, T0 + DAY_S + 100)
    assert widened["note"] == "0% failed from Jun 01, 00:00 to Jun 02, 00:05"
    for days in (1, 3, 7, 14, 20):
        chart = rows(store, "traffic", T0, T0 + days * DAY_S)
        assert sum(row["value"] for row in chart) == sum(ts < T0 + days * DAY_S for ts in times)
    assert len({row["series"] for row in chart}) == 8  # seven models and the rest


def test_without_value_vcr_gives_a_hint_and_the_cost_per_success(store, settings):
    usage = {"input_tokens": 1000, "cache_read_tokens": 400, "output_tokens": 200}
    write(store, [call(id=name, **GPT4O, **usage) for name in "ab"])
    write(store, [feedback(call_id="a", score=1), feedback(call_id="b", score=0)])
    run_jobs(store, settings)
    [vcr] = rows(store, "vcr")
    assert vcr["value"] is None
    assert vcr["note"].startswith("$0.008 per success. Send value_usd")
    assert rows(store, "tokens") == [{"value": 2400, "note": "2k in, 400 out", "warning": ""}]


def test_thin_coverage_is_flagged_wherever_vcr_shows(store):
    priced = [call(id=f"c{n}", model="m", cost_usd=0.5) for n in range(8)]
    unpriced = [call(provider="openai", model="unheard-of", input_tokens=9) for _ in range(2)]
    write(store, [*priced, *unpriced, feedback(call_id="c0", score=1, value_usd=5)])
    run_jobs(store, load_settings({"value": {"success_usd": 1}}))
    warning = "Only 80% of units have a price"
    note = (
        "$5 of value reported, $7 imputed. 10% of units rated, 12.5% valued. Open range 1.25× to 3×"
    )
    assert rows(store, "vcr") == [{"value": 3, "note": note, "warning": warning}]
    assert rows(store, "vcr", model="m")[0]["warning"] == ""
    assert rows(store, "worth-by-function")[0]["Warning"] == warning
    [point] = rows(store, "vcr-over-time")
    assert (point["VCR"], point["VCR with under 90% of units priced"]) == (None, 3)


def test_lag_leaves_out_imported_history(store, settings):
    now = store.value("SELECT toUnixTimestamp(now())")
    write(store, [call(ts=now - 130, duration_s=10), call(ts=now - 7200)])
    stored_at = store.value("SELECT toUInt32(max(arrived)) FROM raw_calls")
    run_jobs(store, settings)
    [point] = rows(store, "lag-over-time", now - DAY_S, now)
    lag = pytest.approx(stored_at - now + 120, abs=1)
    assert point["Mean"] == point["Longest"] == lag
    assert rows(store, "lag", now - DAY_S, now)[0]["value"] == lag


def test_amounts_in_notes_have_three_digits(store):
    expected = {
        "0": "0", "0.00004214": "0.0000421", "17.46": "17.5", "-1234567": "-1.23M", "7e12": "7000B",
        "nullIf(1, 1)": None,
    }  # fmt: skip
    assert {number: store.value(f"SELECT {sql.amount(number)}") for number in expected} == expected


def test_an_app_that_is_still_learning_gets_no_all_clear_on_drift(store):
    check = {"ts": T0 + 3600, "series": "cost"}
    learning, steady = {"state": "learning", "score": None}, {"state": "steady", "score": 0.1}
    store.insert(
        "drift_checks", [check | learning | {"app": "young"}, check | steady | {"app": "old"}]
    )
    (row,) = check_panels(store, T0, T0 + 7200)["What moved"]
    assert (row["App"], row["State"], row["Series"]) == ("young", "learning", "cost")


def test_the_latest_calls_are_found_however_far_apart(store, settings):
    sparse = [T0 + 3 * 3600 * n + 299.5 for n in range(30)]
    write(store, [call(id=f"c{n}", ts=ts) for n, ts in enumerate(sparse)])
    write(store, [call(ts=sparse[-1] + 900 + n, app="busy") for n in range(12)])
    run_jobs(store, settings)

    def latest(*period, **labels):
        return [row["id"] for row in rows(store, "latest-calls", *period, **labels)]

    assert latest(T0, T0 + DAY_S // 2) == ["c3", "c2", "c1", "c0"]
    assert latest(T0, T0 + 9 * DAY_S, app="shop") == [f"c{n}" for n in range(29, 19, -1)]
    assert [name[:4] for name in latest(T0, T0 + 9 * DAY_S)] == ["call"] * 10


def test_a_score_is_called_the_last_24_hours_only_if_it_is(store):
    now = store.value("SELECT toUInt32(now())")
    score = {"vq": 0.5, "social": 0.5, "weakest": "social", "units": 1, "version": 1}
    store.insert("scores", [score | {"bucket": at // 3600 * 3600} for at in (T0, now - 3600, now)])
    assert rows(store, "vq", now - DAY_S, now)[0]["note"].startswith("Last 24 hours. ")
    assert rows(store, "vq", now - DAY_S, now - 3000)[0]["note"].startswith("24 hours to ")
    for name, row in (("vq", 0), ("bottleneck", 0), ("pillars", 1)):
        note = rows(store, name, T0, T0 + 3600)[row]["note"]
        assert note.startswith("24 hours to Jun 01, 01:00. ")


def test_figures_of_experiments_and_drift_are_written_as_commands_write_them(store):
    amounts = [0, -0.00422, 0.000012345, 0.1, 0.99996, 17.46, -120, 999.7, 1234567.8]
    pattern = sql.translated("name", {name: of.pattern for name, of in METRICS.items()})
    found = store.rows(f"""
        SELECT arrayJoin({list(METRICS)}) AS name, arrayJoin({amounts}) AS amount,
            {sql.written("amount", pattern, plus="+")} AS words""")
    assert [row["words"] for row in found] == [
        metric(row["name"]).show_change(row["amount"]) for row in found
    ]
    check = {"ts": T0 + 3600, "app": "shop", "state": "steady", "score": 0.1, "value": 0.00422}
    names = ("cost", "latency", "prompt_topics", "feedback")
    store.insert("drift_checks", [check | {"series": name} for name in names])
    assert {row["Series"]: (row["Now"], row["Expected"]) for row in rows(store, "drift-now")} == {
        "cost": ("$0.00422", None), "latency": ("0.00422 s", None),
        "prompt topics": ("0.422%", None), "feedback": ("0.00422", None),
    }  # fmt: skip


def test_a_release_is_marked_once_in_the_window_of_its_first_call(store, settings):
    began = T0 + 2 * DAY_S + 7 * 3600 + 1500
    write(store, [
        *(call(ts=T0 + 3600 * hour, release="v1") for hour in range(60)),
        *(call(ts=began + 10 + 3000 * n, release="v2", environment="prod") for n in range(60)),
        call(ts=began + DAY_S, app="other", release="v2"),
        call(ts=began + 600, app="bare"),
    ])  # fmt: skip
    run_jobs(store, settings)

    def marks(start, **labels):
        found = store.rows(sql.fill(MARKS["Releases"], start, T0 + 5 * DAY_S, labels))
        return [(row["time"], row["text"]) for row in found]

    other = (began + DAY_S, "other: first calls of release v2")
    assert marks(T0 + DAY_S) == [other, (began, "shop: first calls of release v2 in prod")]
    assert marks(began + 3600) == marks(T0, app="other") == [other]
