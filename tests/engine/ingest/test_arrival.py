"""What happens to text, users and bad events on arrival."""

import json

from tests.support.commands import csv_rows
from tests.support.events import call, run_jobs
from vqmon import ranges
from vqmon._calls.identity import hash_user
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.settings import load_settings

EMAIL = "jo.miller@acme-corp.io"


def ingest(store, settings, *events):
    lines = [(e if isinstance(e, str) else json.dumps(e)).encode() for e in events]
    return ingest_lines(store, settings, lines, "test")


def test_text_is_redacted_and_users_hashed_once(store):
    ingest(
        store,
        load_settings({"user_key": "key"}),
        call(user="ann", output_text=f"Ask {EMAIL}", sample_rate=0.2),
        call(user=hash_user("ann", "key"), context_text=EMAIL, flags=[], sample_rate=0.2),
        call(tags={"owner": EMAIL, "n": 1}),
    )
    assert {"owner": "[EMAIL]", "n": "1"} in store.column("SELECT tags FROM calls")
    assert store.columns(
        "SELECT user, coalesce(output_text, context_text) AS text, flags, scan_rate "
        "FROM raw_calls ORDER BY id"
    ) == {
        "user": [hash_user("ann", "key")] * 2 + [""],
        "text": ["Ask [EMAIL]", "[EMAIL]", None],
        "flags": [["output:pii:email"], [], []],
        "scan_rate": [0.2, 1, None],
    }


def test_dead_letters_hold_no_personal_data(store):
    bad = call(user="annabel", input_text=f"I am\n{EMAIL}", ts=EMAIL, extra={"to": [EMAIL]})
    cut = json.dumps(bad)[:-5]
    assert ingest(store, load_settings({"user_key": "key"}), bad, cut, EMAIL) == (0, 3)
    kept = str(store.rows("SELECT * FROM dead_letters"))
    assert "acme-corp" not in kept
    assert "annabel" not in kept
    assert kept.count(hash_user("annabel", "key")) == 2


def test_listing_replaying_and_clearing(cli, store, settings):
    mendable = call(id=4111111111111111, input_tokens="12", output_text=EMAIL)
    assert ingest(store, settings, mendable, "hopeless") == (0, 2)
    listed = [json.loads(line) for line in cli("rejected", "list", "--json").stdout.splitlines()]
    assert len(csv_rows(cli("rejected", "list", "--csv"))) == len(listed)
    assert {letter["origin"] for letter in listed} == {"test"}
    assert "hopeless" in [letter["payload"] for letter in listed]
    assert "1 loaded, 1 still" in cli("rejected", "replay", code=1).stdout
    assert store.rows("SELECT id, input_tokens, output_text, flags FROM calls") == [
        {
            "id": "4111111111111111",
            "input_tokens": 12,
            "output_text": "[EMAIL]",
            "flags": ["output:pii:email"],
        }
    ]
    assert cli("rejected", "clear", "--origin", "te").stdout == "1 deleted\n"
    assert store.value("SELECT count() FROM dead_letters") == 0


def test_no_valid_event_is_too_odd_for_the_store(store, settings):
    """One that the store refused would hold up all that is behind it in the spool."""
    tags = {"": None, "big": 10**30, "huge": 1e308, "tiny": 5e-324, "yes": True, "\0": "\0\\'"}
    times = [0, 1e-7, 5e-324, 4_102_444_799.999, "2026-06-01T00:00:00.123456789+14:00"]
    events = [
        call(ts=ts, tags=tags, params=tags, duration_s=ranges.CALL_S, flags=[""]) for ts in times
    ]
    most = {"input_tokens": ranges.INPUT_TOKENS, "cost_usd": ranges.COST_USD}
    events += [call(ts=7200 * hour, **most) for hour in range(20)]
    assert ingest(store, settings, *events) == (25, 0)
    run_jobs(store, settings)
    assert store.value("SELECT count() FROM calls") == 25
