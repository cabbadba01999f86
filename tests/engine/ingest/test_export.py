import gzip
import json
import random

from tests.support.events import GPT4O, T0, call, event, feedback, write
from vqmon_engine.ingest import export

TABLES = ("raw_calls", "raw_feedback", "raw_gpu", "raw_drops")


def contents(store):
    return [store.rows(f"SELECT * EXCEPT arrived FROM {t} FINAL ORDER BY id") for t in TABLES]


def test_import_reads_back_exactly_what_export_wrote(cli, store, tmp_path):
    draw = random.Random(1).random
    events = [
        call(ts=T0 + 1e6 * draw(), duration_s=draw(), cost_usd=draw() / 99) for _ in range(500)
    ]
    events += [
        call(
            input_text='"é"\n\u2028',
            output_text="",
            flags=[],
            input_tokens=0,
            streamed=True,
            tags={"n": 1, "empty": ""},
            arm_shares={"e": 0.3},
            tool_calls=["look"],
            usage={"input_audio_seconds": 1.5, "input_tokens@claude-opus-5": 7},
            billing={"speed": "fast"},
            usage_gap="cut short",
            **GPT4O,
        ),
        feedback(call_id="a", score=0, value_usd=-1.5, comment="Too slow"),
        feedback(call_id="a", comment="NA"),
        call(duration_s=None),
        event("gpu", pool="p", device="d", duration_s=1, energy_j=0),
        event("drop", reason="full", count=3),
    ]
    write(store, events * 2)
    before = contents(store)
    assert "written: 506" in cli("export", "all.jsonl.gz").stderr
    file = tmp_path / "all.jsonl.gz"
    assert file.stat().st_mode & 0o777 == 0o600
    assert json.loads(gzip.decompress(file.read_bytes()).splitlines()[0])["v"] == 1
    for table in (*TABLES, "call_index"):
        store.execute(f"TRUNCATE TABLE {table}")
    assert cli("import", file).stderr.splitlines() == [
        f"{file}: calls without a duration, whose latency is unknown: 1"
    ]
    assert contents(store) == before


def test_pages_cover_the_period_once(store, monkeypatch):
    monkeypatch.setattr(export, "_PAGE_ROWS", 10)
    inside = [call(ts=T0 + offset) for offset in [*range(30), *[7] * 25]]
    write(store, [*inside, call(ts=T0 - 1), call(ts=T0 + 30)])
    pages = []
    assert export.export_events(store, pages.append, T0, T0 + 30) == 55
    ids = [json.loads(line)["id"] for page in pages for line in page.splitlines()]
    assert sorted(ids) == [event["id"] for event in inside]
    assert max(page.count(b"\n") for page in pages) < 20
