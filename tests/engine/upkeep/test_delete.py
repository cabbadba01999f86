import json

import pytest

from tests.support.events import T0, call, event, feedback, run_jobs, write
from tests.support.shop import (
    assert_same,
    compute,
    customer,
    figures,
    killed_at,
    review,
    send,
    tables_with,
)
from vqmon.events import decode
from vqmon_engine.ingest import erasing
from vqmon_engine.store import bars
from vqmon_engine.upkeep import damage
from vqmon_model.encoding import encode_events

IDS = ("acme-root", "acme-leaf", "acme-single", "talk-acme", "acme-o", "acme-f")
TOTALS = "SELECT [sum(calls), sum(token_usd), sum(reported_usd)] FROM unit_sums WHERE grain = 300"


def test_a_customer_goes_from_every_table_and_figure_and_stays_gone(store, settings, cli, tmp_path):
    send(store, settings, customer("bolt"))
    compute(store, settings)
    review(store, "bolt")
    compute(store, settings)
    expected = figures(store)
    send(store, settings, customer("acme", T0 + 10))
    compute(store, settings)
    review(store, "acme")

    asked = cli("delete", "--where", "tags.customer=acme", input="n\n", code=1)
    assert "5 calls" in asked.stdout
    assert "shop: 5 calls, $0.51, 2026-06-01T00:00:10Z" in asked.stdout
    assert (
        "2 feedback events, 2 outcomes, 1 rejected event, 1 finding, 1 false alarm, 1 review label"
    ) in asked.stdout
    assert store.value("SELECT count() FROM calls") == 10

    # Killed in the middle of erasing, with some tables done.
    with killed_at(erasing, "alter", lambda _, table, *__: table == "raw_calls"):
        cli("delete", "--where", "tags.customer=acme", input="y\n")
    assert damage.check(store, T0, in_full=True) == []
    assert "being deleted" in cli("doctor", code=1).stdout
    compute(store, settings)
    assert_same(figures(store), expected)
    assert tables_with(store, *IDS) == {"deleted_events", "tasks"}
    assert tables_with(store, "user-acme", "I am acme", "'acme'", "\tacme\t") == set()
    assert damage.check(store, T0, in_full=True) == []

    again = [*customer("acme", T0 + 10)[:-1], call(id="acme-late", parent_id="acme-root")]
    send(store, settings, customer("acme", T0 + 10))
    write(store, [one | {"ts": T0 + 5000} for one in again])  # as the direct exporter writes
    (tmp_path / "again.jsonl").write_text("\n".join(map(json.dumps, again)))
    assert "9 of them were deleted" in cli("import", "again.jsonl").stderr
    # As the first release's exporter writes.
    rating = decode(json.dumps(customer("acme")[6]).encode())
    store.backend.insert("raw_feedback", encode_events([rating]))
    store.insert("changes", [{"topic": "feedback", "bucket": T0, "n": 1, "rows": 1}])
    compute(store, settings)
    assert_same(figures(store), expected)
    assert tables_with(store, *IDS, "acme-late") <= {"deleted_events", "tasks"}

    unbarred = store.column(f"""
        SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'Null'
            AND name NOT IN {[*bars.KEYS]}""")
    assert unbarred == []

    assert "can be sent" in cli("delete", "--readmit", 1).stdout
    send(store, settings, customer("acme", T0 + 10))
    run_jobs(store, settings)
    assert store.value("SELECT count() FROM calls") == 10


def test_single_events_periods_and_parts_of_a_conversation(store, settings, cli):
    turns = [
        call(id=f"t{n}", ts=T0 + n * 86_400, conversation="c", cost_usd=2**n) for n in range(3)
    ]
    gpu = {"pool": "p", "device": "0", "duration_s": 5, "energy_j": 900}
    events = [
        *turns,
        feedback(conversation="c", value_usd=100),
        call(id="ann's \\ {x:String}", ts=T0 + 86_400, user="ann", cost_usd=8),
        call(id="child", ts=T0 + 86_401, parent_id="ann's \\ {x:String}", cost_usd=16),
        event("outcome", id="typo", ts=T0 + 86_500, user="ann", value_usd=5000),
        event("gpu", id="spike", **gpu),
    ]
    write(store, events)  # and no job has run
    assert "Nothing matches" in cli("delete", "--where", "user=nobody").stdout
    assert store.value(TOTALS) == [4, 31, 5100]

    shown = cli("delete", "--where", "id=typo", "--where", "id=spike", "--where", "id=child", "-y")
    assert "1 outcome, 1 GPU sample" in shown.stdout
    assert store.value(TOTALS) == [4, 15, 100]
    assert store.value("SELECT count() FROM pool_energy") == 0

    cli("delete", "--where", "user=", "--to", T0 + 86_401, "--yes")
    write(store, events)
    run_jobs(store, settings, "energy")
    assert store.value(TOTALS) == [2, 12, 100]
    assert store.value("SELECT count() FROM raw_gpu") == 0

    cli("delete", "--from", T0, "--yes")
    assert store.value("SELECT count() FROM sums FINAL WHERE kind != 'cursor'") == 0
    assert store.value("SELECT count() FROM raw_feedback") == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--yes"], "say what to delete"),
        (["--where", "usr=ada"], "Did you mean user"),
        (["--from", "1d", "--to", "2d"], "before"),
        (["--readmit", "1", "--app", "shop"], "say what to delete"),
        (["--app", "", "--from", "1d", "--yes"], "is empty"),
        (["--app", "shop", "--to", "", "--yes"], "is empty"),
    ],
)
def test_an_unclear_request_is_refused(cli, arguments, said):
    assert said in cli("delete", *arguments, code=2).stderr
