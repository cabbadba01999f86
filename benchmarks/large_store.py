"""Builds a store of simulated calls over 30 days, far sooner than folding them all would.

    python -m benchmarks.large_store --home /tmp/vqmon-large --calls 10000000

Every job runs over one day of the traffic. SQL then copies that day's rows of every table to the
29 days before it, under new ids, so each table is as large as if all had been sent.
"""

import argparse
import resource
import time
from pathlib import Path

from benchmarks import traffic
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.pipeline import fold
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

DAY_S, DAYS = 86_400, 30
TEXT_SHARE = 0.01
_CHUNK = 50_000
_TIMES = ("ts", "bucket", "hour", "day")
_IDS = ("id", "call_id", "parent_id", "root_id", "conversation", "unit")


def settings_of(home):
    return load_settings({"home": home, "value": {"success_usd": 0.25}})


def await_merges(store):
    """Merges run in this process, and would count in what is timed next."""
    while store.value("SELECT count() FROM system.merges"):
        time.sleep(1)


def add(store, settings, count, start, seconds):
    first = store.value("SELECT count() FROM raw_calls")
    lines = traffic.lines(first, count, start, seconds, TEXT_SHARE)
    assert not ingest_lines(store, settings, lines, "benchmark").rejected


def fill(store, settings, calls, start, seconds):
    """Sends the calls, runs every job over them, and prints what that cost."""
    chunks = -(-calls // _CHUNK)
    folding, wall, cpu = Runner(store, settings, [fold.job]), 0, 0
    for chunk in range(chunks):
        add(store, settings, calls // chunks, start + chunk * seconds / chunks, seconds / chunks)
        began = time.perf_counter(), time.process_time()
        assert not folding.run_once()
        wall, cpu = wall + time.perf_counter() - began[0], cpu + time.process_time() - began[1]
    print(f"  the fold: {calls / wall:,.0f} calls a second, {cpu / calls * 1e6:.0f} µs of CPU each")
    began = time.process_time()
    assert not Runner(store, settings).run_once()
    print(f"  the other jobs: {(time.process_time() - began) / calls * 1e6:.0f} µs of CPU a call")
    print(f"  peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


def build(store, settings, calls):
    yesterday = (int(time.time()) // DAY_S - 1) * DAY_S
    fill(store, settings, calls // DAYS, yesterday, DAY_S - 60)
    tables = store.rows("""
        SELECT table, groupArray((name, type)) AS columns FROM system.columns
        WHERE database = currentDatabase() AND default_kind NOT IN ('ALIAS', 'MATERIALIZED')
            AND table IN (SELECT name FROM system.tables WHERE engine = 'ReplacingMergeTree')
        GROUP BY table""")
    for table, columns in (row.values() for row in tables):
        kinds = dict(columns)
        when = next((name for name in _TIMES if kinds.get(name, "").startswith("Date")), None)
        if when and store.value(f"SELECT count() FROM {table}"):
            source = f"{table} AS t FINAL WHERE toDateTime(t.{when}) >= {yesterday}"
            for days in range(1, DAYS):
                moved = ", ".join(_moved(table, name, kind, days) for name, kind in columns)
                store.execute(
                    f"INSERT INTO {table} ({', '.join(kinds)}) SELECT {moved} FROM {source}"
                )


def _moved(table, name, kind, days):
    column, seconds = f"t.{name}", days * DAY_S
    if kind.startswith("Date") and name != "arrived":
        return f"subtractDays({column}, {days})"
    if name in _IDS and kind == "String":  # it keeps a unit's prefix, and ids in order of time
        marked = f"concat(left({column}, 2), '-{DAYS - days:02}', substring({column}, 3))"
        marked = marked if name == "unit" else f"concat('-{DAYS - days:02}', {column})"
        return f"if({column} = '', '', {marked})"
    if name == "ts_us":
        return f"{column} - {seconds * 10**6}"
    if name in ("bucket", "root_bucket"):
        return f"greatest({column} - {seconds}, 0)"
    if (table, name) == ("sums", "key"):
        bucket = "toInt64(t.bucket)"
        return f"bitXor({column}, bitShiftLeft(bitXor({bucket}, {bucket} - {seconds}), 17))"
    return column


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--calls", type=int, default=10_000_000)
    options = parser.parse_args()
    settings = settings_of(options.home)
    with open_store(settings) as store:
        if store.value("SELECT count() FROM raw_calls"):
            parser.error(f"{options.home} already holds calls")
        build(store, settings, options.calls)
        print(f"{store.value('SELECT sum(calls) FROM call_sums WHERE grain = 86400'):,} calls")


if __name__ == "__main__":
    main()
