"""How long a call and its feedback take to show on an open page. Exits 1 if one takes over 5 s.

python -m benchmarks.page_delay
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time

import vqmon
from tests.support.browser import chromium
from tests.support.serving import serving

LIMIT_S = 5


@vqmon.monitor(app="benchmark", provider="openai")
def answer():
    vqmon.record(
        model="gpt-4o-2024-08-06", input_tokens=1000, cache_read_tokens=400, output_tokens=200
    )


def measure(page, calls):
    def figure(name):
        return page.locator(f"[data-panel={name}] .figure").all_inner_texts()

    for number in range(1, calls + 1):
        time.sleep(random.uniform(3, 6))  # out of step with every poll
        started = time.perf_counter()
        answer()
        # Each call costs $0.004, so this raises VCR to the number of calls.
        vqmon.feedback(vqmon.last_call_id(), score=1, value_usd=0.004 * (2 * number - 1))
        while figure("vcr") != [f"{number}×"] or figure("calls") != [str(number)]:
            assert time.perf_counter() - started < 120, "the call never showed"
            time.sleep(0.1)
        yield time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10, choices=range(1, 100), metavar="1-99")
    calls = parser.parse_args().calls
    for name in [name for name in os.environ if name.startswith("VQMON_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["VQMON_HOME"] = folder
        with serving() as client, chromium() as browser:
            page = browser.new_page()
            page.goto(str(client.base_url))
            page.locator("#welcome").wait_for()
            delays = list(measure(page, calls))
    print(f"first call {delays[0]:.1f} s, median {statistics.median(delays):.1f} s, ", end="")
    print(f"slowest {max(delays):.1f} s, of {calls} calls")
    sys.exit(max(delays) > LIMIT_S)


if __name__ == "__main__":
    main()
