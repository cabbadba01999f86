"""How long a breakdown over 30 days takes. Exits 1 if the one by customer is over a second.

python -m benchmarks.large_store --home /tmp/vqmon-large --calls 10000000
python -m benchmarks.breakdown --home /tmp/vqmon-large
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.large_store import DAY_S, DAYS, await_merges, settings_of
from vqmon_engine.analysis.alerts import budgets
from vqmon_engine.analysis.alerts.settings import Budget
from vqmon_engine.jobs import Context
from vqmon_engine.pipeline.dimension_days import job
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.report import groups
from vqmon_engine.store import open_store
from vqmon_model.where import Where

BY = "tags.customer"
LIMIT_S = 1


def measure(run, repeats):
    """The wall and CPU seconds of the median run, and how many groups it gave."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        found = run()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu, len(found)))
    return sorted(runs)[repeats // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if not (options.home / "store").is_dir():
        sys.exit(f"{options.home} holds no store: make one with benchmarks.large_store")
    settings = settings_of(options.home)
    with open_store(settings) as store:
        assert not Runner(store, settings, [job]).run_once()
        await_merges(store)
        [size] = store.rows("SELECT count() AS calls, toUInt32(max(ts)) AS last FROM raw_calls")
        midnight = size["last"] // DAY_S * DAY_S + DAY_S
        model = store.value("SELECT model FROM call_sums WHERE grain = 86400 AND model != ''")

        def by(dimension, *filters, cut_s=DAY_S // 2):
            """As "the last 30 days" does, it leaves a day's worth to be read from the units."""
            period = midnight - DAYS * DAY_S + cut_s, midnight - cut_s
            return groups.read(store, dimension, Where.parse(filters), *period).rows

        budget = Budget(type="budget", limit=1e9, by=BY)
        context = Context(store, settings, midnight - DAY_S // 2)
        cases = {
            f"by {BY}": partial(by, BY),
            f"by {BY}, whole days": partial(by, BY, cut_s=0),
            "by user": partial(by, "user"),
            "by model": partial(by, "model"),
            f"a budget for each of {BY}": partial(budgets.watch, context, budget, context.now),
        }
        results = {name: measure(run, options.repeats) for name, run in cases.items()}
        results[f"by {BY}, of one model"] = measure(partial(by, BY, f"model={model}"), 1)
        sizes = store.rows("""
            SELECT table, sum(rows) AS rows, sum(bytes_on_disk) / 1e6 AS mb FROM system.parts
            WHERE active AND database = currentDatabase()
                AND table IN ('unit_rows', 'dimension_days')
            GROUP BY table ORDER BY table""")
    print(f"{size['calls']:,} calls stored\n{'wall s':>7} {'CPU s':>6} {'groups':>7}")
    for name, (wall, cpu, count) in results.items():
        print(f"{wall:7.2f} {cpu:6.2f} {count:7,}  {name}")
    for row in sizes:
        print("{table}: {rows:,} rows, {mb:,.0f} MB".format_map(row))
    sys.exit(results[f"by {BY}"][0] > LIMIT_S)


if __name__ == "__main__":
    main()
