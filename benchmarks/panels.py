"""How long every panel takes over 30 days. Exits 1 if one is over the limit.

python -m benchmarks.scale --home /tmp/vqmon-scale --stores large
python -m benchmarks.panels --home /tmp/vqmon-scale/large
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from vqmon_dashboards.catalogue import PANELS
from vqmon_dashboards.catalogue.framing import CHOICES, DIMENSIONS_IN_USE, MARKS
from vqmon_dashboards.catalogue.sql import fill
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

LIMIT_MS = 300
QUERIES = {
    **{name: panel.sql for name, panel in PANELS.items()},
    **{f"choices of {name}": sql for name, sql in CHOICES.items()},
    "choices of dimension": DIMENSIONS_IN_USE,
    **{f"marks: {name}": sql for name, sql in MARKS.items()},
}


def measure(store, sql, repeats):
    """The median wall and CPU time in milliseconds, and the number of rows."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        rows = store.rows(sql)
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    return statistics.median(walls), statistics.median(cpus), len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True, help="a VQMON_HOME that holds calls")
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--top", type=int, default=12, help="how many of the slowest to list")
    options = parser.parse_args()
    if not (options.home / "store").is_dir():
        sys.exit(f"{options.home} holds no store: make one with benchmarks.scale")
    with open_store(load_settings({"home": options.home})) as store:
        [size] = store.rows("SELECT count() AS calls, toUInt32(max(ts)) + 1 AS end FROM raw_calls")
        start, end = max(0, size["end"] - int(options.days * 86_400)), size["end"]
        busiest = store.rows("""
            SELECT app, model, variants[1] AS variant FROM call_sums WHERE grain = 86400
            GROUP BY ALL ORDER BY sum(calls) DESC LIMIT 1""")
        results = [
            (*measure(store, fill(sql, start, end, labels), options.repeats), name + suffix)
            for name, sql in QUERIES.items()
            for suffix, labels in zip(("", ", filtered"), [{}, *busiest], strict=False)
        ]
    results.sort(reverse=True)
    print(f"{size['calls']:,} calls stored; {len(QUERIES)} queries over {options.days:g} days")
    print(f"{'wall ms':>8} {'CPU ms':>7} {'rows':>5}")
    for wall, cpu, rows, name in results[: options.top]:
        print(f"{wall:8.0f} {cpu:7.0f} {rows:5}  {name}")
    walls = [wall for wall, *_ in results]
    over = sum(wall >= LIMIT_MS for wall in walls)
    print(f"median {statistics.median(walls):.0f} ms; {over} at or over {LIMIT_MS} ms")
    sys.exit(over > 0)


if __name__ == "__main__":
    main()
