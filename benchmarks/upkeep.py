"""What the checks for damage, a backup and a deletion cost on a store that is already filled.

    python -m benchmarks.large_store --home /tmp/vqmon-large --calls 10000000
    python -m benchmarks.upkeep --home /tmp/vqmon-large

`--delete user=ID` also deletes those calls from that store.
"""

import argparse
import contextlib
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.large_store import settings_of
from vqmon_engine.jobs import Context
from vqmon_engine.store import open_store
from vqmon_engine.upkeep import backup, damage, deletion, running, selection
from vqmon_model.where import Where


@contextlib.contextmanager
def timed(label):
    began = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - began[0], time.process_time() - began[1]
    print(f"{label}: {wall:.2f} s, {cpu:.2f} CPU s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--delete", metavar="DIMENSION=VALUE")
    options = parser.parse_args()
    settings = settings_of(options.home)
    with open_store(settings) as store:
        size = damage.size_of(store)
        print(f"{store.value('SELECT count() FROM raw_calls'):,} calls, {size / 1e6:,.0f} MB")
        with timed(f"A full check, every {damage.pause_s(size) / 3600:.1f} h"):
            found = damage.check(store, time.time(), in_full=True)
        print(*(one.summary for one in found), sep="\n", end="\n" * bool(found))
        damage.job.tick(Context(store, settings, time.time()))
        with timed("A look at the detached parts, every five minutes"):
            damage.job.tick(Context(store, settings, time.time()))
        with tempfile.TemporaryDirectory(dir=options.home.parent) as folder, timed("A backup"):
            backup.back_up(store, settings, Path(folder), lambda *_: None)
        if options.delete:
            with timed("Finding what to delete"):
                where = Where.parse([options.delete], ids=True)
                chosen = selection.select(store, settings, where, *selection.ALL_TIME)
            with timed(f"Deleting {len(chosen.events['call']):,} calls"):
                deletion.record(store, chosen.events)
                assert not running.run(store, settings, running.FOLDING)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main()
