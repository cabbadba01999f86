"""What 1,000 more calls cost in a small store, in a crowded window and in a large store.

    python -m benchmarks.scale --home /tmp/vqmon-scale

The traffic is simulated, and every default job runs. The stores are left behind, for
`benchmarks.panels` and for a second run, which only repeats the 1,000 calls.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.large_store import DAY_S, add, await_merges, build, fill, settings_of
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.store import open_store


def thousand_more(store, settings):
    """The CPU seconds to store them and bring every job up to date. They fill the last window."""
    window = store.value("SELECT toUInt32(toStartOfFiveMinutes(max(ts))) FROM raw_calls")
    runner, costs = Runner(store, settings), []
    for _ in range(6):
        await_merges(store)
        began = time.process_time()
        add(store, settings, 1000, window, 299)
        assert not runner.run_once()
        costs.append(time.process_time() - began)
    print(f"  1,000 more calls: {statistics.median(costs[1:]):.2f} CPU s")


def measure(name, options):
    calls, seconds = {
        "small": (10_000, 30 * DAY_S),
        "window": (options.window, 300),
        "large": (options.large, 30 * DAY_S),
    }[name]
    settings = settings_of(options.home / name)
    print(f"{calls:,} calls over {seconds:,} s", flush=True)
    with open_store(settings) as store:
        is_new = not store.value("SELECT count() FROM raw_calls")
        if is_new and name == "large":
            build(store, settings, calls)
        elif is_new:
            fill(store, settings, calls, (int(time.time()) - 600) // 300 * 300 - seconds, seconds)
        thousand_more(store, settings)
        sizes = store.rows("""
            SELECT table, sum(bytes_on_disk) AS bytes FROM system.parts
            WHERE active AND database = currentDatabase() GROUP BY table ORDER BY bytes DESC""")
    largest = ", ".join(f"{row['table']} {row['bytes'] / calls:.0f}" for row in sizes[:5])
    print(f"  bytes on disk a call: {sum(row['bytes'] for row in sizes) / calls:.0f} ({largest})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True, help="gets a folder for each store")
    parser.add_argument("--stores", nargs="+", default=["small", "window", "large"])
    parser.add_argument("--window", type=int, default=1_000_000, help="calls in five minutes")
    parser.add_argument("--large", type=int, default=10_000_000, help="calls in 30 days")
    options = parser.parse_args()
    if len(options.stores) == 1:
        measure(options.stores[0], options)
        return
    for name in options.stores:  # a process each, so that peak memory is each store's own
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--stores", name]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
