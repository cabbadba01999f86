"""What `vqmon serve` costs with every default job on: idle, at a trickle, and under a flood.

    python -m benchmarks.serving trickle idle delay
    python -m benchmarks.serving steady --rate 10000 --seconds 600

The traffic is simulated. The trickle comes from the SDK through the spool, and the flood over HTTP
from this process, which shares the machine. It reads /proc, so it needs Linux.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

import vqmon
from benchmarks import traffic
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

SHOWN = "SELECT sum(v[1]) FROM sums FINAL WHERE kind = 'calls' AND grain = 86400"
PRICED = "SELECT sumIf(units, priced) FROM unit_rollup WHERE grain = 86400"


class Server:
    def __init__(self, process):
        self.pid = process.pid
        self.url = next(m[1] for line in process.stderr if (m := re.search(r"is at (\S+)", line)))
        threading.Thread(target=lambda: sys.stderr.writelines(process.stderr), daemon=True).start()

    def _proc(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_text()

    def megabytes(self, field="VmRSS"):
        return int(re.search(rf"{field}:\s+(\d+)", self._proc("status"))[1]) / 1024

    def _used(self):
        ticks = sum(map(int, self._proc("stat").rpartition(")")[2].split()[11:13]))
        written = int(re.search(r"^write_bytes: (\d+)", self._proc("io"), re.MULTILINE)[1])
        return time.monotonic(), ticks / os.sysconf("SC_CLK_TCK"), written

    @contextlib.contextmanager
    def measured(self, name):
        before = self._used()
        yield
        seconds, cpu_s, written = (b - a for a, b in zip(before, self._used(), strict=True))
        print(
            f"{name}, {seconds:.0f} s: {100 * cpu_s / seconds:.1f}% of a core, "
            f"{written / seconds / 1e6:.3f} MB/s written, {self.megabytes():,.0f} MB",
            flush=True,
        )


@vqmon.monitor
def answer(question):
    vqmon.record(provider="openai", model="gpt-4o", input_tokens=1000, output_tokens=200)
    return "Your parcel is with the courier, and should arrive within two working days."


def trickle(seconds):
    """Yields after each call. One in ten is rated."""
    started = time.monotonic()
    for number in range(seconds):
        with vqmon.context(user=f"user-{number % 50}"):
            answer("Where is my parcel?")
        if number % 10 == 0:
            vqmon.feedback(vqmon.last_call_id(), score=1.0, value_usd=0.5)
        yield number
        time.sleep(max(0, started + number + 1 - time.monotonic()))


def delay(seconds):
    """How soon the sums hold a call's cost. Asking costs CPU, so `trickle` does not ask."""
    made, delays = [], []

    def watch(store, before):
        while len(delays) < seconds:
            shown, now = round(store.value(PRICED) - before), time.monotonic()
            delays.extend(now - when for when in made[len(delays) : shown])
            time.sleep(0.1)

    time.sleep(10)  # so that the earlier calls are in
    with open_store(load_settings()) as store:
        watcher = threading.Thread(target=watch, args=(store, store.value(PRICED)), daemon=True)
        watcher.start()
        for _ in trickle(seconds):
            made.append(time.monotonic())
        watcher.join(60)
    assert len(delays) == seconds, "some calls never showed"
    print(
        f"priced after: median {statistics.median(delays):.1f} s, at most {max(delays):.1f} s; "
        f"{sum(one > 5 for one in delays)} of {seconds} over 5 s"
    )


def steady(server, options):
    sent, lags, memory = [(0, time.monotonic())], [], []
    stop = threading.Event()

    def watch(store):
        before = store.value(SHOWN)
        while not stop.wait(2):
            shown = store.value(SHOWN) - before
            waiting = next((when for count, when in sent if count > shown), time.monotonic())
            lags.append(time.monotonic() - waiting)
            memory.append(server.megabytes())

    with open_store(load_settings()) as store, server.measured(f"{options.rate:,} calls a second"):
        watcher = threading.Thread(target=watch, args=(store,))
        watcher.start()
        started = time.monotonic()
        for second in range(options.seconds):
            time.sleep(max(0, started + second - time.monotonic()))
            if time.monotonic() > started + options.seconds + 30:
                break
            first = second * options.rate
            lines = traffic.lines(first, options.rate, time.time() - 4, 1, options.text_share)
            sent.append((first + options.rate, started + second))
            request = urllib.request.Request(f"{server.url}/v1/events", b"\n".join(lines))
            request.add_header("Content-Type", "application/x-ndjson")
            urllib.request.urlopen(request).close()
        stop.set()
        watcher.join()
    third = len(memory) // 3
    print(
        f"  figures behind: median {statistics.median(lags):.1f} s, at most {max(lags):.1f} s, "
        f"at the end {lags[-1]:.1f} s\n  memory by thirds: "
        + ", ".join(f"{max(memory[n * third : (n + 1) * third]):,.0f}" for n in range(3))
        + f" MB; peak {server.megabytes('VmHWM'):,.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="+", choices=["idle", "trickle", "delay", "steady"])
    parser.add_argument("--seconds", type=int, default=240, help="for each load")
    parser.add_argument("--rate", type=int, default=10_000)
    parser.add_argument("--text-share", type=float, default=0.01, help="of the steady load")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("VQMON_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["VQMON_HOME"] = home
        os.chdir(home)
        command = [Path(sys.executable).with_name("vqmon"), "serve", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                server = Server(process)
                list(trickle(25))  # so that every job has loaded what it needs
                for load in options.loads:
                    if load == "steady":
                        steady(server, options)
                    elif load == "delay":
                        delay(options.seconds)
                    elif load == "idle":
                        with server.measured("idle"):
                            time.sleep(options.seconds)
                    else:
                        with server.measured("one call a second"):
                            list(trickle(options.seconds))
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
