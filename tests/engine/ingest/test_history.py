import json
from pathlib import Path

import pytest

from tests.support.events import T0, run_jobs
from tests.support.langfuse_exports import (
    OBSERVATIONS,
    SCORES,
    TRACES,
    as_blob,
    as_ui_csv,
    as_ui_json,
    enriched,
    score,
)
from vqmon_dashboards.catalogue import PANELS, sql
from vqmon_engine.ingest import files
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.ingest.history import usage
from vqmon_engine.ingest.history.records import Notes, Record
from vqmon_engine.ingest.notation import Notation

TOKENS = "input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens"
ACME = {"beta": "true", "customer": "acme", "plan": "pro"}


def by_id(store, columns, where="1"):
    found = store.columns(f"SELECT id, ({columns}) FROM calls WHERE {where}")
    return dict(zip(*found.values(), strict=True))


def saved(name, text):
    Path(name).write_text(text)
    return name


def check_project(store):
    assert by_id(store, "parent_id, root_id, kind, duration_s, status") == {
        "t1": [None, "t1", "function", 8, "ok"],
        "agent": ["t1", "t1", "function", 8, "ok"],
        "plan": ["agent", "t1", "llm", 2, "ok"],
        "look": ["agent", "t1", "tool", 1, "ok"],
        "write": ["agent", "t1", "llm", 4, "ok"],
        "t2": [None, "t2", "function", 2, "error"],
        "guess": ["t2", "t2", "llm", 1, "ok"],
        "retry": ["t2", "t2", "llm", 1, "error"],
    }
    assert by_id(store, f"{TOKENS}, round(cost_usd, 6), cost_source", "input_tokens > 0") == {
        "plan": [1000, 400, None, 200, 150, 0.5, "reported"],
        "write": [1000, 400, 100, 20, None, 0.25, "reported"],
        "guess": [1000, None, None, 200, 101, 0.0045, "list_price"],
    }
    labels = by_id(store, "user, conversation, release, environment, tags")
    assert [labels[id_] for id_ in ("t1", "look", "retry")] == [
        *[["ann", "s1", "v2", "prod", ACME]] * 2, ["bob", None, "v2", "prod", {}]
    ]  # fmt: skip
    assert by_id(store, "name, model, error_type", "parent_id IS NULL") == {
        "t1": ["support", "o4-mini", None],
        "t2": ["search", "gpt-4o-2024-08-06", "RateLimitError"],
    }
    assert by_id(store, "system_text, input_text, output_text, ttft_s, params")["plan"] == [
        "Be brief.", "Who is in?", "Ask [EMAIL]", 0.5, {"temperature": "0.5"}
    ]  # fmt: skip
    units = "SELECT unit, (sum(calls), round(sum(score_sum), 3), round(sum(token_usd), 6))"
    found = store.columns(f"{units} FROM units GROUP BY unit")
    assert dict(zip(*found.values(), strict=True)) == {
        "c:s1": [1, 0.667, 0.75], "r:t2": [1, 0, 0.0045]
    }  # fmt: skip
    assert store.column("SELECT comment FROM feedback WHERE comment != ''") == ["Mail [EMAIL]"]


@pytest.mark.parametrize(
    ("form", "parts"),
    [
        (as_ui_json, [TRACES, OBSERVATIONS, SCORES]),
        # The children come before their parent, and the traces last.
        (as_ui_csv, [SCORES, OBSERVATIONS[::2], OBSERVATIONS[1::2], TRACES]),
        (as_blob, [enriched(OBSERVATIONS), SCORES]),
        (as_blob, [[*OBSERVATIONS, *SCORES, *TRACES]]),
    ],
    ids=["ui json", "ui csv backwards", "enriched blob", "joined blobs"],
)
def test_langfuse_comes_out_alike_in_any_form_and_order_and_twice(
    cli, store, settings, monkeypatch, form, parts
):
    monkeypatch.setattr(files, "_BATCH_ROWS", 5)
    names = [saved(f"part{number}", form(rows)) for number, rows in enumerate(parts)]
    for name, rows in zip(names, parts, strict=True):
        done = cli("import", name)
        assert f"{len(rows)} loaded, 0 rejected" in done.stdout
        assert "count once" not in done.stderr
        assert "ignored" not in done.stderr
        run_jobs(store, settings)
    check_project(store)
    cli("import", *reversed(names))
    run_jobs(store, settings)
    check_project(store)


def test_parquet_as_clickhouse_writes_it_and_generations_without_their_spans(cli, store, settings):
    rows = [row for row in enriched(OBSERVATIONS) if row["type"] == "GENERATION"]
    columns = """id String, trace_id String, parent_observation_id String, type String,
        start_time DateTime64(6), end_time Nullable(DateTime64(6)), provided_model_name String,
        usage_details Map(String, UInt64), cost_details Map(String, Decimal64(12)),
        total_cost Decimal64(12), tags Array(String), user_id String, mood String DEFAULT 'odd'"""
    select = "SELECT * FROM format(JSONEachRow, {columns:String}, {rows:String}) FORMAT Parquet"
    Path("blob").write_bytes(store.execute(select, columns=columns, rows=as_blob(rows)))
    assert "ignored `mood` (4 rows)" in cli("import", "blob", "--app", "shop").stderr
    run_jobs(store, settings)
    found = by_id(store, "app, root_id, input_tokens, cost_usd, tags['customer']")
    assert found["write"] == ["shop", "t1", 1000, 0.25, "acme"]
    assert store.value("SELECT (sum(units), sum(calls)) FROM units") == [2, 2]


def test_a_forgotten_users_trace_takes_the_text_of_its_observations_along(cli, store, settings):
    forget(store, settings, "ann")
    cli("import", saved("a", as_blob(TRACES)), saved("b", as_blob([*OBSERVATIONS, *SCORES])))
    assert store.value("SELECT count(input_text) + countIf(user = 'ann') FROM calls") == 0
    assert store.value("SELECT sum(cost_usd) FROM calls") == 0.75


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"input": 9, "input_cache_read": 4, "output": 5, "total": 14}, (9, 4, None, 5, None)),
        ({"input": 9, "input_cache_read": 4, "output": 5, "total": 18}, (13, 4, None, 5, None)),
        ({"input": 9, "cached_tokens": 4, "output": 5, "reasoning": 2}, (13, 4, None, 7, 2)),
        ({"input": 9, "cached": 4, "output": 5, "thoughts": 2, "total": 16}, (9, 4, None, 7, 2)),
        ({"prompt_tokens": 9, "cached_tokens": 4, "completion_tokens": 5}, (9, 4, None, 5, None)),
        (
            {"input": 1, "input_cache_creation_5m": 2, "input_cache_creation_1h": 4},
            (7, None, 6, None, None),
        ),
        (
            {"input": 1, "cache_creation_input_tokens": 6, "ephemeral_1h_input_tokens": 4}
            | {"ephemeral_5m_input_tokens": 2, "total": 7},
            (7, None, 6, None, None),
        ),
        ({"input": 1, "input_audio_tokens": 8, "output": 2}, (9, None, None, 2, None)),
        ({"total": 30}, (None,) * 5),
    ],
)
def test_kinds_of_tokens(details, expected):
    read = usage.read(Record({"usageDetails": details}, Notation(), Notes()))
    assert tuple(map(read.get, TOKENS.split(", "))) == expected


def test_a_score_counts_only_on_a_known_scale_and_all_else_is_said(cli, store):
    rows = [
        score("grade", 1), score("grade", 7, trace_id="t2"),
        score("tone", 0, "CATEGORICAL", string_value="Fine"),
        score("toxicity", 0.75), score("faithful", 1, source="EVAL"),
        score("note", 0, "TEXT", string_value="Too long"),
        score("stars", 5), score("stars", 2, trace_id="t2"),
    ]  # fmt: skip
    scores = "SELECT arraySort(groupArray((name, call_id, score))) FROM feedback"
    done = cli("import", saved("scores", as_blob(rows)), code=1)
    assert "3 loaded, 3 rejected, 2 left out" in done.stdout
    for told in ("--score 'grade=WORST..BEST' (2 rows", "'tone=WORST", "'toxicity'", "'faithful'"):
        assert told in done.stderr
    assert "'stars' as 1..5" in done.stderr
    assert "0 loaded" in cli("rejected", "replay", code=1).stdout

    named = ("grade=1..9", "tone=rude,fine,kind", "toxicity=1..0", "faithful=skip")
    cli("import", "scores", *(f"--score={scale}" for scale in named))
    # Alone, this would look like the best score from 0 to 1.
    cli("import", saved("later", as_blob([score("stars", 1, trace_id="t3")])))
    assert store.value(scores) == [
        ["grade", "t1", 0], ["grade", "t2", 0.75], ["note", "t1", None], ["stars", "t1", 1],
        ["stars", "t2", 0.25], ["stars", "t3", 0], ["tone", "t1", 0.5], ["toxicity", "t1", 0.25],
    ]  # fmt: skip
    assert "--score takes" in cli("import", "scores", "--score", "grade=3..3", code=2).stderr


def test_spend_logs_as_litellm_makes_them(cli, store, settings):
    file = Path(__file__).with_name("recorded") / "litellm.jsonl"
    rows = list(map(json.loads, file.read_text().splitlines()))
    answer = {"data": [row | {"end_user": "u1"} for row in rows[2:]], "total": 3}
    done = cli("import", file, saved("api", json.dumps(answer)))
    assert store.column("SELECT user FROM calls ORDER BY ts") == ["dev", "dev", "u1", "u1", "u1"]
    assert "logged a spend of 0" in done.stderr
    run_jobs(store, settings)
    found = store.column(f"SELECT (model, {TOKENS}, cost_usd, error_type) FROM calls ORDER BY ts")
    assert found == [
        ["o4-mini", 1000, 400, None, 200, 150, rows[0]["spend"], None],
        ["o4-mini", 0, None, None, 0, None, 0, None],
        ["claude-sonnet-4-5", 1000, 400, 100, 200, 0, rows[2]["spend"], None],
        ["house-blend", 1000, 400, None, 200, 150, None, None],
        ["gpt-4o", *[None] * 6, "RateLimitError"],
    ]
    columns = "provider, user, conversation, tags, input_text, output_text, ttft_s"
    assert by_id(store, columns)[rows[2]["request_id"]] == [
        "anthropic", "u1", "s1", ACME | {"team": "support", "key": "shop-key"},
        "Whom do I write to?", "Write to [EMAIL].", None,
    ]  # fmt: skip


def test_the_reasons_for_rejected_rows_add_up(cli, store):
    rows = [f"{T0},{n}.5s,1" for n in range(30)]
    rows += [f"{T0},1,-{n}" for n in range(1, 5)] + [f"day {n},1,1" for n in range(2)] + [",1,1"]
    told = cli("import", saved("h.csv", "\n".join(["ts,duration_s,input_tokens", *rows])), code=1)
    reasons = told.stderr.splitlines()
    assert [line.partition(": ")[0] for line in reasons] == [f"h.csv:{n}" for n in (2, 32, 36, 38)]
    assert reasons[0].endswith("'0.5s' is not a number (30 rows: lines 2, 3, 4, 5, 6, …)")
    assert reasons[3] == "h.csv:38: `ts` is missing"
    shown = store.rows(sql.fill(PANELS["rejections"].sql, T0, 2**32 - 86_400, {}))
    assert [(row["Events"], row["First at"]) for row in shown] == [
        (30, "h.csv:2"), (4, "h.csv:32"), (2, "h.csv:36"), (1, "h.csv:38")
    ]  # fmt: skip
