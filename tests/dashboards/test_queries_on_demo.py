import pytest

from tests.support.grafana_queries import ALL, check_panels, check_surroundings
from tests.support.showcase import ODD_APP, ODD_MODEL
from vqmon_engine.pillars.safety.summary import summarise

FORTNIGHT_S = 14 * 86_400


@pytest.fixture(scope="module")
def fortnight(demo):
    return check_panels(demo.store, demo.now - FORTNIGHT_S, demo.now)


def test_every_panel_has_its_shape_and_something_to_show(fortnight):
    assert {title for title, rows in fortnight.items() if not rows} <= {
        "Rule checks",  # these two need settings
        "Judged quality",
        "Damage",
        "Replays",  # the demo sends no request
        "What the advice leaves out",
        "Filters that do not apply",
        "Events in no figure",
        "Calls of unknown latency",
        "How well value is known",  # the demo has a fair sample of ratings
    }
    stats = {title: rows[0] for title, rows in fortnight.items() if rows and "warning" in rows[0]}
    assert not [title for title, row in stats.items() if row.get("value", 0) is None]
    assert fortnight["Drops by reason"][0]["Reason"] == "spool_full"


def test_the_demo_advises_the_model_that_the_support_bot_gave_up(fortnight):
    changes = {row["Change"]: row for row in fortnight["What to change"]}
    back = changes["support-bot/answer on gpt-4.1-2025-04-14: Try gpt-4.1-mini-2025-04-14"]
    assert min(back["Dollars a month"], back["Carbon a month"]) > 0


def test_variables_annotations_and_alert_rules(demo):
    found = check_surroundings(demo.store, demo.now - FORTNIGHT_S, demo.now)
    assert {"docs-search", ODD_APP} <= {row["label"] for row in found["app"]}
    assert "smaller-model: mini" in {row["label"] for row in found["variant"]}
    assert any("support-bot" in row["text"] for row in found["Alerts"])
    assert "support-bot began to use gpt-4.1-2025-04-14" in {
        row["text"] for row in found["New model versions"]
    }
    assert found["vqmon-warning-alert"]
    assert found["vqmon-events-rejected"] == [{"value": 1}]
    assert not found["vqmon-engine-stopped"]
    assert check_surroundings(demo.store, demo.now, demo.now + 900)["vqmon-engine-stopped"]


def test_quotes_and_backslashes_in_labels_break_nothing(demo):
    start = demo.now - 6 * 3600
    options = check_surroundings(demo.store, start, demo.now)
    wanted = {"app": ODD_APP, "model": ODD_MODEL, "variant": "it's: a\\"}
    chosen = ALL | {
        name: row["value"]
        for name, label in wanted.items()
        for row in options[name]
        if row["label"] == label
    }
    found = check_panels(demo.store, start, demo.now, chosen)
    assert found["Tokens"][0]["value"] == 110
    assert [row["Model"] for row in found["Costliest models"]] == [ODD_MODEL]
    models = check_surroundings(demo.store, start, demo.now, chosen)["model"]
    assert {row["label"] for row in models} == {ODD_MODEL, "unheard-of"}


def test_safety_rates_equal_the_reports(demo, fortnight):
    report = summarise(demo.store, demo.settings, demo.now - FORTNIGHT_S, demo.now)
    shown = {row["Category"]: row for row in fortnight["Calls with a finding, by category"]}
    assert shown["pii"]["Share of calls"] > 0
    assert shown["harm"]["Share of calls"] is None
    for row in report["rates"]:
        rate = [shown[row["category"]][name] for name in ("Share of calls", "Low", "High")]
        expected = [pytest.approx(end, rel=1e-3) for end in (row["rate"] or {}).values()]
        assert rate == (expected or [None] * 3)
    assert fortnight["How well harm is checked"][0]["warning"] in report["caveats"]
