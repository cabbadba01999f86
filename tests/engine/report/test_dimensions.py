"""`--by` and `--where`, as people type them."""

import json

import pytest

from tests.support.commands import csv_rows
from tests.support.delivery import run_app
from tests.support.events import GPT4O, T0, call, event, feedback, run_jobs, write
from vqmon_engine.report.build import build_report
from vqmon_engine.settings import load_settings
from vqmon_model.where import Where

DAY = 86_400
PERIOD = ("--from", "2026-06-01", "--to", "2026-06-03")
HOSTILE = "=cmd|'{x:Y}' \\ [red]\x1b[2J"
ACME = ("--where", "tags.customer=acme")


def visit(name, customer, usd, day=0, **fields):
    """A root with the labels, and beneath it a request with the cost."""
    ts, tags = T0 + day * DAY + 60, {"customer": customer} if customer else {}
    step = {"model": "m", "cost_usd": usd} if usd else {"model": "nonesuch", "input_tokens": 5}
    return [
        call(id=name, ts=ts, tags=tags, user=f"{name}-user", environment="prod", **fields),
        call(id=f"{name}-step", ts=ts, parent_id=name, name="step", environment="prod",
             energy_j=3.6e6, zone="FR", **step, **fields),
    ]  # fmt: skip


@pytest.fixture
def shop(store, settings):
    """Simulated. Acme earns $10 for $3, one customer brings nothing, and one has no price."""
    write(store, [
        *visit("a1", "acme", 1), *visit("a2", "acme", 2, day=1), *visit("f", HOSTILE, 4),
        *visit("n", None, 0.5), *visit("u", "unpriced", None), *visit("t", "acme2", 8, app="tool"),
        feedback(id="rating", call_id="a1", score=1, value_usd=4),
        event("outcome", id="sale", ts=T0 + DAY + 99, user="a2-user", value_usd=6),
        event("outcome", call_id="n", value_usd=1), event("outcome", call_id="u", value_usd=9),
        event("gpu", pool="p", device="d", duration_s=1, energy_j=1),
    ])  # fmt: skip
    run_jobs(store, settings)


def test_groups_put_losses_first_and_add_up(shop, cli):
    report = json.loads(cli("report", "--by", "tags.customer", "--json", *PERIOD).stdout)
    groups = report["groups"]
    assert [(g["key"], g["calls"], g["cost_usd"], g["net_value_usd"]) for g in groups] == [
        (HOSTILE, 1, 4, -4), (None, 1, 0.5, 0.5), ("acme", 2, 3, 7),
        ("acme2", 1, 8, None),  # its app reports no value at all
        ("unpriced", 1, None, None),
    ]  # fmt: skip
    assert [groups[0]["unvalued_units"], groups[4]["unpriced_units"]] == [1, 1]
    assert groups[4]["left_out_value_usd"] == report["left_out_value_usd"] == 9
    assert report["groups_rest"]["net_value_usd"] == -8
    assert "the total counts their cost of $8.00" in report["notes"][-1]
    for name in ("calls", "units", "cost_usd", "value_usd", "carbon_g", "total_carbon_g"):
        assert sum(group[name] or 0 for group in groups) == pytest.approx(report[name]), name

    rows = csv_rows(cli("report", "--by", "tags.customer", "--csv", *PERIOD))
    assert [row["key"][:5] for row in rows] == ["'=cmd", "", "acme", "acme2", "unpri"]
    text = cli("report", "--by", "tags.customer", "--limit", 1, *PERIOD).stdout
    lines = {line.split()[0]: line.split() for line in text.splitlines() if line.strip()}
    assert lines["(the"][2:5] == ["-$0.50", "$11.00", "$11.50"]
    assert lines["Total"][1:4] == ["-$4.50", "$11.00", "$15.50"]
    assert "\x1b" not in text
    assert "Value of $9.00 was reported for units without a full price" in text


def test_imputed_value_that_no_group_has_is_shown(store, cli, tmp_path):
    (tmp_path / "vqmon.toml").write_text("[value]\nsuccess_usd = 2\n")
    write(
        store, [*visit("a", "rates", 1), *visit("b", "silent", 1), feedback(call_id="a", score=1)]
    )
    run_jobs(store, load_settings())
    text = cli("report", "--by", "tags.customer", *PERIOD).stdout
    assert "(in the total only)" in text
    assert "add up to $2.00 less than the total" in text


def test_a_filter_reaches_every_section_or_says_so(shop, store, settings):
    for text, calls, cost, net, left_out in [
        (f"tags.customer={HOSTILE}", 1, 4, -4, "safety"),
        ("name=answer", 6, 15.5, -4.5, "safety"),
        ("environment=prod", 6, 15.5, -4.5, "safety.incidents"),
    ]:
        report = build_report(store, settings, T0, T0 + 2 * DAY, where=Where.parse([text]))
        assert [report["calls"], report["requests"], report["footprint"]["requests"]] == [calls] * 3
        assert [report["cost_usd"], report["direct_cost_usd"]] == [cost, cost]
        assert [report["net_value_usd"], report["not_filtered"][0]] == [net, left_out]
        assert (report["safety"] and report["safety"]["incidents"]) is None
        assert any("cannot be applied" in note for note in report["notes"])


def test_the_other_commands_filter_alike(shop, cli):
    assert "left out: this filter" in cli("report", *ACME, *PERIOD).stdout
    moved = ("explain", "--metric", "vcr", "--from", "2026-06-02", "--to", "2026-06-03", *ACME)
    assert "VCR went from 4.00 to 3.00" in cli(*moved).stdout
    assert float(csv_rows(cli(*moved, "--csv"))[0]["effect"]) == pytest.approx(-1)
    cells = {(r["table"], r["figure"]): r for r in csv_rows(cli("carbon", *ACME, *PERIOD, "--csv"))}
    assert cells["sci", "calls"]["amount"] == "2"
    exported = [json.loads(line)["id"] for line in cli("export", *ACME).stdout.splitlines()]
    assert exported == ["a1", "a1-step", "a2", "a2-step", "rating", "sale"]
    assert cli("export", "--where", "id=f").stdout.count("\n") == 1


def test_a_filter_that_matches_nothing_says_what_there_is(shop, cli):
    for arguments, code, said in [
        (("report", "--where", "tags.customer=Acme", "--csv"), 0, "Did you mean acme?"),
        (("report", "--where", "tags.client=a", "--by", "app"), 0, "The tags are tags.customer."),
        (("report", "--by", "tags.client"), 0, "The tags are tags.customer."),
        (("report", "--by", "customer"), 2, "Did you mean tags.customer?"),
        (("report", *ACME, "--app", "tool", "--csv"), 0, "no call has them all"),
        (("carbon", "--where", "environment=dev"), 0, "The values of environment are prod."),
        (("explain", "--where", "release=2"), 0, "No call has a release."),
        (("export", "--where", "model=x"), 0, "The values of model are m, nonesuch."),
        (("check", "--where", "model=x"), 2, "The values of model are m, nonesuch."),
        (("ab", "test", "--where", "model=x"), 2, "The values of model are m, nonesuch."),
    ]:
        result = cli(*arguments, *PERIOD, code=code)
        assert said in " ".join((result.stdout + result.stderr).split())


def test_a_hashed_user_is_found_by_their_own_id(store, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("VQMON_USER_KEY", "a key of the test that is long enough")
    (tmp_path / "calls.jsonl").write_text(json.dumps(call(user="ada", cost_usd=3)))
    cli("import", "calls.jsonl")
    run_jobs(store, load_settings())
    [row] = csv_rows(cli("report", "--where", "user=ada", "--by", "user", "--csv", *PERIOD))
    assert (row["key"][:5], float(row["cost_usd"])) == ("hmac:", 3)


def test_the_notes_give_the_real_cause(store, settings):
    def notes():
        return " ".join(build_report(store, settings, T0, T0 + DAY)["notes"])

    write(store, [*visit("u", None, None), feedback(call_id="u", value_usd=5)])
    assert notes().startswith("Events of this period are still being worked on")
    write(store, [call(**GPT4O, input_tokens=5, output_tokens=5)])
    run_jobs(store, settings)
    said = notes()
    assert "Value of $5.00 was reported for units without a full price" in said
    assert "Unpriced: nonesuch" in said
    assert "send value" not in said.lower()
    assert "still being worked on" not in said


def test_live_traffic_is_not_blamed_for_an_earlier_period_without_calls(store, settings):
    write(store, [call(ts=T0 + DAY)])
    run_jobs(store, settings)
    run_app("emit('live', ts=time.time())")
    earlier, later = (
        build_report(store, settings, start, start + DAY)["notes"][0]
        for start in (T0 - DAY, T0 + 2 * DAY)
    )
    assert earlier.startswith("No calls in this period")
    assert later.startswith("Events of this period are still being worked on")
