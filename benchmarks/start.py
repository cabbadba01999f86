"""How long commands take from a cold process: `--help`, `report` on 26 calls, and the demo.

python -m benchmarks.start
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VQMON = Path(sys.executable).with_name("vqmon")
APP = """
import vqmon

@vqmon.monitor
def answer(question):
    vqmon.record(provider="openai", model="gpt-4o", input_tokens=1000, output_tokens=200)
    return "Your parcel is with the courier."

for _ in range(26):
    answer("Where is my parcel?")
    vqmon.feedback(vqmon.last_call_id(), score=1.0, value_usd=0.5)
"""


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def demo():
    started = time.perf_counter()
    command = [VQMON, "demo", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for words, stage in (("vqmon is at", "its page answers"), ("All done", "all is found")):
                assert any(words in line for line in process.stderr)
                print(f"demo, until {stage}: {time.perf_counter() - started:.0f} s")
        finally:
            process.terminate()


def main():
    for name in [name for name in os.environ if name.startswith("VQMON_")]:
        del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as home:
        os.environ["VQMON_HOME"] = home
        os.chdir(home)
        print(f"--help: {statistics.median(seconds(VQMON, '--help') for _ in range(5)):.2f} s")
        for label in ("in a new store", "26 more", "26 more"):
            seconds(sys.executable, "-c", APP)
            print(f"report, {label}: {seconds(VQMON, 'report'):.1f} s")
        print(f"report, nothing new: {seconds(VQMON, 'report'):.1f} s")
        demo()


if __name__ == "__main__":
    main()
