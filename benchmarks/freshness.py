"""How long a call takes to show in the figures of a running `vqmon serve`.

    python -m benchmarks.freshness --calls 20

The time runs from the return of a monitored function until the rollups, which the page reads,
hold its cost.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import vqmon
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

SHOWN = """
    SELECT least(
        (SELECT sumIf(units, priced) FROM unit_sums WHERE grain = 300),
        (SELECT sum(calls) FROM call_sums WHERE grain = 300)
    )"""


@vqmon.monitor
def answer():
    vqmon.record(provider="openai", model="gpt-4o", input_tokens=1000, output_tokens=200)


def delays(store, count):
    for number in range(1, count + 1):
        time.sleep(random.random())  # so that calls meet the server at any point of its cycle
        answer()
        started = time.perf_counter()
        while store.value(SHOWN) < number:
            assert time.perf_counter() - started < 120, "the call never showed"
            time.sleep(0.1)
        yield time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20)
    count = parser.parse_args().calls
    for name in [name for name in os.environ if name.startswith("VQMON_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["VQMON_HOME"] = home
        os.chdir(home)
        command = [Path(sys.executable).with_name("vqmon"), "serve", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert any("vqmon is at" in line for line in server.stderr)
                with open_store(load_settings()) as store:
                    first, *rest = delays(store, count + 1)
            finally:
                server.terminate()
    print(
        f"first call {first:.1f} s; the next {count}: "
        f"median {statistics.median(rest):.1f} s, slowest {max(rest):.1f} s"
    )


if __name__ == "__main__":
    main()
