import json

import pytest

from tests.support.alerts import alerts_at, only
from tests.support.events import GPT4O, T0, call, feedback, run_jobs, write
from vqmon._calls.identity import hash_user
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.ingest.forgetting import forget
from vqmon_engine.settings import load_settings
from vqmon_engine.store import queue

USAGE = {"input_tokens": 1000, "output_tokens": 200, **GPT4O}


def history(user, word):
    """Everything that one person can leave behind, each text holding `word`."""
    texts = {"input_text": f"{word}?", "output_text": f"{word}: mail jo.miller@acme-corp.io"}
    root = call(user=user, conversation=f"c{len(word)}", tags={"note": word}, **texts, **USAGE)
    child = call(parent_id=root["id"], context_text=word)
    events = [
        root,
        child,
        call(parent_id=child["id"], system_text=word),
        call(conversation=root["conversation"], ts=T0 + 900, **texts, **USAGE),
        feedback(call_id=root["id"], score=1, value_usd=2),
        feedback(call_id=root["id"], ts=T0 + 5, comment=word),
        feedback(conversation=root["conversation"], comment=word),
        call(user=user, duration_s=-1, **texts),
    ]
    lines = [json.dumps(event).encode() for event in events]
    return root["id"], [*lines, lines[0][:-20]]


def tables_with(store, *words):
    names = store.column(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%Tree'"
    )
    dumps = {
        name: store.execute(f"SELECT * FROM {name}").decode(errors="replace") for name in names
    }
    return {name for name, dump in dumps.items() if any(word in dump for word in words)}


@pytest.mark.parametrize("key", [None, "key"])
def test_one_person_goes_everywhere_and_stays_gone(store, key):
    settings = load_settings({"user_key": key})
    ann, ann_lines = history("annabel", "rhubarb")
    bob, bob_lines = history("annabelle", "cauliflower")
    ingest_lines(store, settings, ann_lines + bob_lines, "test")
    run_jobs(store, settings, "safety", now=T0 + 3600)
    labels = [{"category": "pii", "call_id": id_, "ts": T0, "label": True} for id_ in (ann, bob)]
    store.insert("review_labels", labels)
    traces = ("rhubarb", hash_user("annabel", key) if key else "annabel\t", '"annabel"')
    everywhere = {
        "raw_calls",
        "raw_feedback",
        "raw_findings",
        "facts",
        "unit_states",
        "unit_rows",
        "tasks",
        "dead_letters",
    }
    assert tables_with(store, *traces) >= everywhere
    figures = "SELECT sum(calls), sum(token_usd), sum(reported_usd) FROM unit_figures"
    before = store.rows(figures)

    assert forget(store, settings, "annabel") == (4, 2, False)
    assert tables_with(store, *traces) == set()
    if store.kind == "embedded":
        old = "SELECT count() FROM system.parts WHERE NOT active AND table = 'raw_findings'"
        assert store.value(old) == 0
    assert store.column("SELECT call_id FROM review_labels") == [bob]
    assert tables_with(store, "cauliflower") >= {"raw_calls", "raw_findings", "dead_letters"}
    assert not store.value(
        "SELECT count() FROM system.mutations WHERE database = currentDatabase() "
        "AND command LIKE '%annabel%'"
    )

    ingest_lines(store, settings, ann_lines, "replay")
    queue.post_since(store, "redo", 0)
    run_jobs(store, settings, "safety", now=T0 + 3600)
    assert tables_with(store, *traces) == set()
    assert store.rows(figures) == before


def test_a_forgotten_users_later_comments_are_erased_on_arrival(store, settings):
    forget(store, settings, "ann")
    write(store, [call(id=user, user=user, conversation=user) for user in ("ann", "bob")])
    for user in ("ann", "bob"):
        write(store, [feedback(**{key: user}, comment=user) for key in ("call_id", "conversation")])
    assert store.column("SELECT comment FROM feedback ORDER BY 1") == ["bob", "bob", None, None]


def test_every_text_column_can_be_traced_to_a_call(store):
    untraceable = store.column("""
        SELECT table FROM system.columns WHERE database = currentDatabase() AND table IN (
            SELECT name FROM system.tables WHERE engine LIKE '%Tree'
        )
        GROUP BY table HAVING max(comment = 'text') AND NOT max(name = 'call_id')""")
    # The text of a replay is the system prompt that the operator tried, and no user's.
    assert sorted(untraceable) == ["dead_letters", "raw_calls", "replays"]


def test_the_command_says_when_it_lacks_the_key(cli, store, monkeypatch):
    ingest_lines(store, load_settings({"user_key": "key"}), history("ann", "x")[1], "test")
    assert "VQMON_USER_KEY" in cli("forget", "--user", "ann", code=1).stderr
    monkeypatch.setenv("VQMON_USER_KEY", "key")
    assert "Calls: 4, rejected events: 2" in cli("forget", "--user", "ann").stdout


def test_alerts_lose_the_tag_values_that_only_the_person_had(store):
    write(store, [
        call(user=user, tags={"mail": f"{user}@example.test", "plan": "free"}, cost_usd=5)
        for user in ("ann", "bob")
    ])  # fmt: skip
    busy = {"type": "threshold", "metric": "calls", "above": 0, "window": "1h", "for": 0}
    settings = only(
        mail=busy | {"by": "tags.mail"},
        plan=busy | {"by": "tags.plan"},
        spend={"type": "budget", "limit": 1, "period": "day", "by": "tags.mail"},
    )
    run_jobs(store, settings)
    assert sum("ann@" in str(alert) for alert in alerts_at(store, settings, T0 + 1800)) == 2
    forget(store, settings, "ann")
    left = str(store.rows("SELECT * FROM alert_episodes"))
    assert ("ann@" in left, "bob@" in left, "plan=free" in left) == (False, True, True)
