"""How long the explorer takes to find calls. Exits 1 if one user's are over the limit.

python -m benchmarks.large_store --home /tmp/vqmon-large
python -m benchmarks.calls --home /tmp/vqmon-large
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_model.exploring.finding import find
from vqmon_model.exploring.search import Search
from vqmon_model.where import Where

LIMIT_MS = 300
# Each is asked about another stored call, which fills in the braces.
SEARCHES = {
    "one user's calls": (["user={user}"], {}),
    "a user who has no calls": (["user={user}?"], {}),
    "one user's costliest": (["user={user}"], {"sort": "cost"}),
    "one user's conversations": (["user={user}"], {"conversations": True}),
    "one customer's calls": (["tags.customer={customer}"], {}),
    "one call by its id": (["id={id}"], {}),
    "the latest calls": ([], {}),
    "the latest conversations": ([], {"conversations": True}),
    "the latest badly rated": ([], {"max_score": 0.5}),
    "the latest with a word": ([], {"text": "refund"}),
}
WHOLE_RANGE = {
    "the costliest of all": ([], {"sort": "cost"}),
    "a word that is nowhere": ([], {"text": "xylophone"}),
}


def measure(store, end, calls, texts, asked):
    walls = []
    for one in calls:
        where = Where.parse([text.format_map(one) for text in texts], ids=True)
        began = time.perf_counter()
        found = find(store.rows, Search(0, end, where=where, **asked))
        walls.append(1000 * (time.perf_counter() - began))
    return statistics.median(walls), max(walls), len(found.rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True, help="a VQMON_HOME that holds calls")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    if not (options.home / "store").is_dir():
        sys.exit(f"{options.home} holds no store: make one with benchmarks.large_store")
    with open_store(load_settings({"home": options.home})) as store:
        [size] = store.rows("SELECT count() AS calls, toUInt32(max(ts)) + 1 AS end FROM raw_calls")
        calls = store.rows(f"""
            SELECT id, user, tags['customer'] AS customer FROM facts
            WHERE user != '' AND ts > toDateTime({size["end"] - 86_400})
            ORDER BY cityHash64(id) LIMIT {options.repeats}""")
        print(f"{size['calls']:,} calls stored; a page of 50 from all of them")
        print(f"{'median ms':>10} {'slowest':>8} {'rows':>5}")
        medians = {}
        for name, search in (SEARCHES | WHOLE_RANGE).items():
            own = calls[:1] if name in WHOLE_RANGE else calls
            medians[name], slowest, rows = measure(store, size["end"], own, *search)
            print(f"{medians[name]:10.0f} {slowest:8.0f} {rows:5}  {name}", flush=True)
    sys.exit(medians["one user's calls"] >= LIMIT_MS)


if __name__ == "__main__":
    main()
