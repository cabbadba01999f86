"""The exports here are made up. Their columns are those that the providers write."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from tests.support.commands import csv_rows
from tests.support.events import GPT4O, T0, call, run_jobs, write
from vqmon.errors import VqmonError
from vqmon_engine.analysis.reconcile.bills import FEES, read_bill
from vqmon_engine.analysis.reconcile.comparison import compare
from vqmon_engine.analysis.reconcile.ledger import Entry
from vqmon_engine.analysis.reconcile.naming import Models, key_of
from vqmon_engine.analysis.reconcile.records import Options
from vqmon_engine.pillars.cost.pricing import Pricer
from vqmon_engine.settings import load_settings

DAY = T0 // 86_400
SONNET = "claude-sonnet-4-5-20250929"
TOKENS = {"input_tokens": 1_000_000, "output_tokens": 100_000}


def table(*rows, name="bill.csv"):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
    return Path(name)


def document(*values, name="bill.json"):
    Path(name).write_text("\n".join(json.dumps(value, indent=1) for value in values))
    return Path(name)


def bucket(day=0):
    return {"start_time": T0 + day * 86_400, "end_time": T0 + (day + 1) * 86_400}


def cost(item, usd, tokens="", day=0):
    used = {"quantity": tokens, "quantity_unit": tokens and "tokens", "line_item": item}
    return {**bucket(day), "amount_value": usd, "amount_currency": usd and "usd", **used}


def charge(provider, service, description, usd, **more):
    return {
        "BilledCost": usd,
        "BillingCurrency": "USD",
        "ChargeCategory": "Usage",
        "ChargeDescription": description,
        "ChargePeriodStart": "2026-06-01T07:00:00.000Z",
        "ChargePeriodEnd": "2026-06-01T08:00:00.000Z",
        "ProviderName": provider,
        "ServiceName": service,
    } | more


def ours(model="gpt-4o-2024-08-06", usd=3.5, provider="openai", day=0, shortfall="", **fees):
    counts = {"requests": 10, "cache_read_tokens": 0, **TOKENS}
    fees = {fee: fees.get(unit, 0) for fee, unit in FEES.items()}
    return Entry(DAY + day, provider, model, usd, counts, fees, shortfall)


def bill_of(*paths, **options):
    return read_bill(paths, Models([]), Options(), **options)


def rows_of(paths, *entries):
    bill = bill_of(*(paths if isinstance(paths, list) else [paths]))
    assert bill.problems == []
    return compare(bill.lines, entries, Pricer(load_settings()), 0.02)


def summary(rows):
    return [
        (row.model, round(row.ours_usd, 6), round(row.theirs_usd, 6), row.within_tolerance)
        for row in rows
    ]


def test_openais_costs_by_line_item_as_csv_and_as_pages_of_its_api():
    items = [
        cost("gpt-4o-2024-08-06, input", "2.5000000000", "1000000.0"),
        cost("gpt-4o-2024-08-06, cached input", "0E-6176", "0.0"),
        cost("batch api | gpt-4o-2024-11-20, output", "1.0", "100000.0"),
        cost("web search tool calls", "0.5"),
    ]
    results = [
        {
            "amount": {"value": float(i["amount_value"]), "currency": "usd"},
            "line_item": i["line_item"],
        }
        for i in items
    ]
    pages = [
        {"data": [{"object": "bucket", **bucket(0), "results": results}], "has_more": True},
        {"data": [{"object": "bucket", **bucket(1), "results": []}], "has_more": False},
    ]
    for path in (table(*items, cost("", "", day=1)), document(*pages), document(pages, name="a")):
        found = rows_of(path, ours("gpt-5", day=1), ours(usd=4, web_searches=50), ours(day=2))
        assert summary(found) == [
            ("gpt-4o-2024-08-06", 3.5, 3.5, True),
            ("web search", 0.5, 0.5, True),
            ("gpt-5", 3.5, 0, False),
        ]
    assert "is empty" in bill_of(table(cost("gpt-4o, input", "", "5"))).problems[0]
    assert "next page is missing" in bill_of(document(pages[0])).problems[0]


def test_a_bill_without_models_is_compared_by_the_day():
    found = rows_of(table(cost("", "4.5")), ours(), ours("gpt-5", 1), ours(provider="azure"))
    assert summary(found) == [("all models", 4.5, 4.5, True)]


def test_usage_is_judged_by_its_counts_and_priced_without_the_long_context_tier():
    used = {**bucket(), "num_model_requests": "10.0", "model": "gpt-5.4-2026-03-05", **TOKENS}
    embedding = ours("text-embedding-3-small")  # in another export
    (row,) = rows_of(table(used), ours("gpt-5.4", 4), embedding)
    assert (row.estimated, row.theirs_usd, row.within_tolerance) == (True, pytest.approx(4), True)
    (row,) = rows_of(table(used | {"batch": "True", "output_tokens": 200_000}), ours("gpt-5.4", 4))
    assert (row.theirs_usd, row.within_tolerance) == (pytest.approx(2.75), False)
    assert row.reason.startswith("they count 200,000 output tokens and we 100,000")
    both = [table(used), table(cost("gpt-5.4-2026-03-05, input", "3.0"), name="cost.csv")]
    (row,) = rows_of(both, ours("gpt-5.4", 4))
    assert (row.theirs_usd, row.reason[:30]) == (3, "the same tokens at other rates")


def test_anthropics_exports():
    day = {"usage_date_utc": "2026-06-01"}
    console_cost = table(
        {**day, "model": "Claude Sonnet 4.5", "cost_usd": "3.00", "cost_type": "token"},
        {**day, "model": "Claude Sonnet 4.5", "cost_usd": "1.50", "cost_type": "token"},
        {**day, "model": "Claude Haiku 4.5", "cost_usd": "0.00", "cost_type": "token"},
        {**day, "model": "--", "cost_usd": "0.20", "cost_type": "web_search"},
    )
    mine = ours(SONNET, 4.7, "anthropic", web_searches=20)
    assert summary(rows_of(console_cost, mine, ours("claude-haiku-4-5", 0.004, "anthropic"))) == [
        ("claude-haiku-4-5", 0.004, 0, True),  # rounded to a cent
        (SONNET, 4.5, 4.5, True),
        ("web search", 0.2, 0.2, True),
    ]

    def page(**result):
        period = {"starting_at": "2026-06-01T00:00:00Z", "ending_at": "2026-06-02T00:00:00Z"}
        return document({"data": [{**period, "results": [{"model": SONNET, **result}]}]})

    matched = [(SONNET, 4.7, 4.7, True)]
    assert summary(rows_of(page(amount="470.0", currency="USD"), mine)) == matched
    searches = {"server_tool_use": {"web_search_requests": 20}, "context_window": "0-200k"}
    usage = page(uncached_input_tokens=1_000_000, output_tokens=100_000, **searches)
    assert summary(rows_of(usage, mine)) == matched
    counts = {"usage_input_tokens_no_cache": 1_000_000, "usage_output_tokens": 100_000}
    console_usage = table({**day, "model_version": SONNET, **counts, "web_search_count": 20})
    assert summary(rows_of(console_usage, mine)) == matched


def test_focus_files_of_three_clouds_as_csv_json_lines_and_parquet():
    claude = "Claude Sonnet 4.5 (Amazon Bedrock Edition)"
    charges = [
        charge("AWS", claude, "Million Input Tokens", 3.0),
        charge("AWS", claude, "Million Response Tokens", 0.5),
        charge("AWS", claude, "Tax", 0.7, ChargeCategory="Tax"),
        charge(
            "AWS", "Amazon Bedrock", "Input tokens", 3.5, x_UsageType="USE1-NovaPro-input-tokens"
        ),
        charge("AWS", "Amazon Simple Storage Service", "Storage", 90.0),
        charge("Microsoft", "Foundry Models", "gpt 4o 0806 Inp glbl Tokens", 3.5),
        charge("Microsoft", "Foundry Models", "gpt-4o-mini-0718-Outp-glbl Tokens", 1.0),
        charge("Google Cloud", "Vertex AI", "Gemini 2.5 Flash GA Text Input - Predictions", 3.5),
        charge("Google Cloud", "Vertex AI", "Training on N1", 8.0),
    ]
    charges = [{"x_UsageType": None} | one for one in charges]
    started = {"ChargePeriodStart": datetime(2026, 6, 1, 7, tzinfo=UTC)}
    parquet.write_table(pyarrow.Table.from_pylist([one | started for one in charges]), "bill.bin")
    mine = [
        ours(SONNET, provider="aws"),
        ours("us.amazon.nova-pro-v1:0", provider="aws"),
        ours(provider="azure"),
        ours("models/gemini-2.5-flash", provider="google"),
    ]
    for path in (table(*charges), document(*charges), Path("bill.bin")):
        assert summary(rows_of(path, *mine)) == [
            (SONNET, 3.5, 3.5, True),
            ("us.amazon.nova-pro-v1:0", 3.5, 3.5, True),
            ("gpt-4o-2024-08-06", 3.5, 3.5, True),
            ("gpt-4o-mini", 0, 1, False),
            ("models/gemini-2.5-flash", 3.5, 3.5, True),
        ]
        assert [note.partition("$")[2][:5] for note in bill_of(path).notes] == [
            "8.00 ",
            "0.70 ",
            "90.00",
        ]


def test_a_monthly_bill_is_compared_with_the_month():
    month = {"ChargePeriodStart": "2026-06-01T00:00Z", "ChargePeriodEnd": "2026-07-01T00:00Z"}
    path = table(charge("Microsoft", "Azure OpenAI", "gpt 4o 0806 Inp glbl Tokens", 7, **month))
    (row,) = rows_of(path, *(ours(provider="azure", day=day) for day in (0, 29, 30)))
    assert (row.day, row.days, row.ours_usd, row.within_tolerance) == ("2026-06-01", 30, 7, True)


def test_focus_from_a_warehouse_in_lower_case_and_without_descriptions():
    bare = charge("Microsoft", "Foundry Models", "", 3.5)
    path = table({name.lower(): value for name, value in bare.items()})
    assert summary(rows_of(path, ours(provider="azure"))) == [("all models", 3.5, 3.5, True)]


def test_another_currency_needs_a_rate():
    euros = charge("Microsoft", "Azure OpenAI", "gpt 4.1 Inp glbl Tokens", 2, BillingCurrency="EUR")
    with pytest.raises(VqmonError, match="'EUR': give --exchange-rate"):
        bill_of(table(euros))
    assert bill_of(table(euros), usd_per_unit=1.25).lines[0].usd == 2.5
    assert bill_of(table(euros | {"x_BilledCostInUsd": 2.2})).lines[0].usd == 2.2


@pytest.mark.parametrize(
    ("description", "model"),
    [
        ("Claude Sonnet 4 (Amazon Bedrock Edition)", "claude-sonnet-4-20250514"),
        ("Claude 3.5 Haiku (Amazon Bedrock Edition)", "claude-3-5-haiku-20241022"),
        ("Claude Opus 4.6 (Amazon Bedrock Edition)", "us.anthropic.claude-opus-4-6-v1"),
        ("USE1-Claude4.5Sonnet-input-tokens-cross-region-global", SONNET),
        ("USE1-TitanEmbeddingV2-Text-input-tokens", "amazon.titan-embed-text-v2:0"),
        ("USW2-Llama3-3-70B-output-tokens", "us.meta.llama3-3-70b-instruct-v1:0"),
        ("5.4 nano cd Inp Gl 1M Tokens", "gpt-5.4-nano-2026-03-17"),
        ("Azure OpenAI GPT5 - 5.4 nano Inp Gl 1M Tokens - US East 2", "gpt-5.4-nano"),
        ("o4-mini 0416 Inp glbl Tokens", "o4-mini-2025-04-16"),
        ("Gemini 2.5 Flash GA Image Input - Predictions", "gemini-2.5-flash-preview-09-2025"),
        ("Gemini 3.1 Flash Image Image Output - Predictions", "gemini-3.1-flash-image"),
        ("Azure OpenAI GPT5 - 5.9 Inp Gl", None),
        ("USE1-MP:USE1_InputTokenCount-Units", None),
    ],
)
def test_the_model_in_a_clouds_description(description, model):
    found = Models([]).named_in(description)
    assert (found and key_of(found)) == (model and key_of(model))


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ([], "we saw nothing that day"),
        ([ours("gpt-5")], "we saw none of it"),
        ([ours(provider="proxy:4000")], "we have 10 of its requests under proxy:4000"),
        ([ours(), ours(usd=0, shortfall="unpriced (no usage)")], "10 of our 20 requests are unpr"),
        ([ours(), ours(day=1)], "a day next to it has the opposite gap"),
        ([ours()], "the bill is higher"),
        ([ours(usd=9)], "the bill is lower"),
    ],
)
def test_the_likeliest_reason(entries, reason):
    row = rows_of(table(cost("gpt-4o, input", "7"), cost("", "", day=1)), *entries)[0]
    assert (row.within_tolerance, row.reason[: len(reason)]) == (False, reason)


def test_a_discount_is_told_from_the_list_price():
    path = table(charge("Google", "Vertex AI", "Gemini 2.5 Pro Text Input", 2.8, ListCost=3.5))
    (row,) = rows_of(path, ours("gemini-2.5-pro", provider="google"))
    assert "the bill is 20% less" in row.reason


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"", "is not a cost or usage export"),
        (b"a,b\n1,2\n", "is not a cost or usage export"),
        (b'{"a": 1}', "is not a cost or usage export"),
        (b'{"data": [', "is not valid JSON"),
        (b"PAR1 and no more", "cut short or damaged"),
    ],
)
def test_what_is_no_export_is_refused(content, error):
    Path("bill").write_bytes(content)
    with pytest.raises(VqmonError, match=error):
        bill_of(Path("bill"))


def test_the_command(cli, store, settings):
    used = {"input_tokens": 100_000, "output_tokens": 10_000}
    calls = [call(**GPT4O, **used), call(model="gpt-4o", endpoint="api.openai.com:443", **used)]
    calls += [call(**GPT4O, **used, pool="own"), call(**GPT4O, status="error")]
    calls += [call(model="gpt-5", **used, usage={"web_searches": 30}), call(model="gpt-5")]
    write(store, calls)
    run_jobs(store, settings)
    items = [cost("gpt-4o-2024-08-06, input", "0.7"), cost("web search tool calls", "0.3")]
    path = table(*items, cost("gpt-5-2025-08-07, input", "0.25"))
    report = json.loads(cli("reconcile", path, "--json", code=1).stdout)
    assert len(csv_rows(cli("reconcile", path, "--csv", code=1))) == len(report["rows"])
    assert [(row["model"], round(row["gap_usd"], 6), row["reason"]) for row in report["rows"]] == [
        ("gpt-4o", 0, ""),
        ("gpt-5", -0.025, "1 of our 2 requests are unpriced (no usage)"),
        ("web search", 0, ""),
    ]
    shown = cli("reconcile", path, "--tolerance", "11%").stdout.splitlines()
    assert shown[2].split() == ["2026-06-01", "openai", "gpt-5", "$0.2250", "$0.2500", "-10.0%"]
    damaged = table(*items, cost("gpt-5, input", "much"))
    told = cli("reconcile", damaged, code=1).stderr
    assert "bill.csv:4: `amount_value`: 'much' is not a number" in told
