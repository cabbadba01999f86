"""Fuzzes one of our parsers with atheris, for so many CPU seconds.

    pip install atheris
    python -m tests.fuzz events 90     # or grid, bills, traces, spool, queries

One input for each place that raised is saved in tests/fuzz/found/, where the tests try it again.
"""

import contextlib
import hashlib
import logging
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

FOUND = Path(__file__).with_name("found").absolute()
PARSERS = ["vqmon_engine.ingest", "vqmon_engine.analysis.reconcile", "vqmon_engine.store.guard"]

with atheris.instrument_imports(include=[*PARSERS, "vqmon._delivery", "vqmon.events"]):
    from tests.fuzz import seeds, targets

from vqmon_engine.settings import load_settings  # noqa: E402
from vqmon_engine.store import open_store  # noqa: E402


def mutate(data, most_bytes, seed):
    chance = random.Random(seed)
    if chance.random() < 0.6:
        with contextlib.suppress(ValueError, RecursionError):
            return seeds.with_odd_value(data, chance)[:most_bytes]
    return atheris.Mutate(data, most_bytes)


def fuzz(name, seconds, folder):
    os.chdir(folder)
    logging.disable()
    for variable in [variable for variable in os.environ if variable.startswith("VQMON_")]:
        del os.environ[variable]
    settings = load_settings({"home": folder / "home", "sample_rate": 1, "user_key": "k"})
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds.seeds(name)):
        (corpus / str(number)).write_bytes(seed)
    places, runs = set(), 0

    def try_one(data):
        nonlocal runs
        runs += 1
        try:
            targets.TARGETS[name](data, store, settings)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (type(error), frame.filename, frame.lineno)) not in places:
                places.add(place)
                file = FOUND / f"{name}-{hashlib.sha256(data).hexdigest()[:8]}"
                file.write_bytes(data)
                print(file, traceback.format_exc(-4)[:2000], sep="\n", flush=True)
        if time.process_time() > deadline:
            print(f"{name}: {runs:,} inputs, {len(places)} faults", flush=True)
            shutil.rmtree(folder)
            os._exit(bool(places))  # libFuzzer only counts the time on the wall

    FOUND.mkdir(exist_ok=True)
    options = [
        "-max_len=16384",
        "-timeout=30",
        "-report_slow_units=3",
        f"-artifact_prefix={FOUND}/{name}-",
    ]
    sink = contextlib.nullcontext(targets.Sink())
    with open_store(settings) if name == "queries" else sink as store:
        atheris.Setup(["fuzz", str(corpus), *options], try_one, custom_mutator=mutate)
        deadline = time.process_time() + seconds
        atheris.Fuzz()


fuzz(sys.argv[1], float(sys.argv[2]), Path(tempfile.mkdtemp()))
