"""How fast `vqmon import` loads calls, and whether its memory grows with the file.

    python -m benchmarks.import_speed --calls 500000 2000000

The traffic is simulated. Each figure is of the whole command, on a store that exists but is empty.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

VQMON = Path(sys.executable).with_name("vqmon")
WORDS = "the order will arrive soon please check your account for a refund of this item".split()  # noqa: SIM905


def calls(count, text_share):
    """Thirty days of calls, as the SDK would have written them."""
    draw = random.Random(1)
    start = time.time() - 30 * 86_400
    for number in range(count):
        ts = round(start + number * 30 * 86_400 / count, 6)
        has_text = draw.random() < text_share
        yield {
            "v": 1,
            "type": "call",
            "id": f"{int(ts * 1e9):016x}{draw.getrandbits(64):016x}",
            "ts": ts,
            "app": f"app-{number % 3}",
            "name": "answer",
            "user": f"user-{draw.randrange(50_000)}",
            "conversation": f"talk-{number // 3}",
            "provider": "openai",
            "model": "gpt-4o-2024-08-06",
            "status": "ok",
            "duration_s": round(draw.uniform(0.4, 3), 6),
            "input_tokens": draw.randrange(500, 3500),
            "output_tokens": draw.randrange(20, 520),
            "sample_rate": text_share,
            "input_text": " ".join(draw.choices(WORDS, k=20)) if has_text else None,
            "output_text": " ".join(draw.choices(WORDS, k=80)) if has_text else None,
        }


def write(path, rows):
    if path.suffix == ".jsonl":
        with path.open("wb") as file:
            for row in rows:
                present = {key: value for key, value in row.items() if value is not None}
                file.write(msgspec.json.encode(present) + b"\n")
        return
    with path.open("w", newline="") as file:
        first = next(rows)
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)


def measure(count, text_share, suffix):
    with tempfile.TemporaryDirectory() as folder:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("VQMON_")}
        options = {"cwd": folder, "env": environment | {"VQMON_HOME": f"{folder}/home"}}
        counting = [VQMON, "query", "--json", "SELECT count() AS n FROM call_events"]
        subprocess.run(counting, check=True, capture_output=True, **options)
        path = Path(folder, f"calls.{suffix}")
        write(path, calls(count, text_share))
        started = time.perf_counter()
        process = subprocess.Popen([VQMON, "import", path], stdout=subprocess.DEVNULL, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        stored = subprocess.run(counting, check=True, capture_output=True, **options).stdout
        assert (status, msgspec.json.decode(stored)) == (0, {"n": count})
    cpu_us = (usage.ru_utime + usage.ru_stime) / count * 1e6
    print(
        f"{count:>10,} calls as {suffix}: {count / seconds:,.0f} a second, "
        f"{cpu_us:.1f} µs of CPU each, peak memory {usage.ru_maxrss / 1024:,.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[500_000, 2_000_000])
    parser.add_argument("--text-share", type=float, default=0.1)
    parser.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    options = parser.parse_args()
    for count in options.calls:
        measure(count, options.text_share, options.format)


if __name__ == "__main__":
    main()
