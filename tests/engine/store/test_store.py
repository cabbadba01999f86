import json
import stat
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from tests.support.events import T0, call, write
from tests.support.services import free_port
from vqmon.events import Call
from vqmon_engine.jobs import Context
from vqmon_engine.pipeline import retention
from vqmon_engine.settings import load_settings
from vqmon_engine.store import StoreError, open_store, schema
from vqmon_engine.store.backends import DamageError

DAY = 86_400


@examples(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=st.text() | st.sampled_from(["\\", "'; DROP TABLE x --", "{text:String}", "%s\0"]))
def test_text_stays_text(store, text):
    found = store.rows(
        "SELECT {text:String} AS a, {many:Array(String)} AS b", text=text, many=[text]
    )
    assert found == [{"a": text, "b": [text]}]


def test_the_inbox_takes_every_field_of_a_call(store):
    columns = set(store.column("DESCRIBE inbox_calls"))
    assert columns == set(Call.__struct_fields__) - {"v", "held"}  # that has an inbox of its own


def test_absent_fields_are_null_in_the_public_view(store):
    write(store, [call(ts=T0 + 0.123456)] * 2)
    assert store.rows("SELECT ts, parent_id, model, input_tokens, cost_usd, status FROM calls") == [
        {
            "ts": T0 + 0.123456, "parent_id": None, "model": None, "input_tokens": None,
            "cost_usd": None, "status": "ok",
        }
    ]  # fmt: skip


def test_migrations_can_be_repeated_after_a_kill(store):
    write(store, [call()])
    store.execute("TRUNCATE TABLE migrations")
    schema.migrate(store)
    assert store.value("SELECT count() FROM calls") == 1
    assert set(store.column("SELECT number FROM migrations")) == schema.migrations().keys()


def test_a_newer_store_is_refused_untouched(store, cli):
    store.execute("TRUNCATE TABLE migrations")
    store.insert("migrations", [{"number": 9999}])
    assert "Upgrade vqmon" in cli("compute", code=2).stderr
    assert store.column("SELECT number FROM migrations") == [9999]


def test_the_embedded_store_is_private_and_lasts(settings, home):
    with open_store(settings, serving=True) as store:
        write(store, [call()])
        address = Path(json.loads((home / "store.json").read_text())["address"])
        for path in (home, home / "store", home / "store.json", address.parent):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    with open_store(settings) as store:
        assert store.value("SELECT count() FROM calls") == 1


def test_short_commands_leave_no_heap_of_merged_parts(settings, home):
    with open_store(settings) as store:
        for _ in range(400):
            store.touch("overheads", [T0])
        store.execute("OPTIMIZE TABLE tasks FINAL")
    assert len(list(home.glob("store/**/all_*"))) < 100
    with open_store(settings) as store:
        assert store.value("SELECT count() FROM tasks WHERE job = 'rates'") == 400


def test_others_go_through_the_process_that_serves(settings):
    with open_store(settings, serving=True) as holder, open_store(settings) as guest:
        write(guest, [call()])
        assert (guest.kind, holder.value("SELECT count() FROM calls")) == ("shared", 1)
        with pytest.raises(StoreError, match="nonesuch"):
            guest.execute("SELECT nonesuch")
        with pytest.raises(StoreError, match="already running"), open_store(settings, serving=True):
            pass


def test_damage_keeps_its_type_through_the_process_that_serves(settings):
    with open_store(settings, serving=True), open_store(settings) as guest:
        assert guest.kind == "shared"
        with pytest.raises(DamageError, match="CORRUPTED_DATA"):
            guest.execute("SELECT throwIf(1, '(CORRUPTED_DATA)')")


def test_an_unreachable_server_is_named_without_its_password(cli, monkeypatch):
    port = free_port()
    monkeypatch.setenv("VQMON_STORE", f"clickhouse://me:hunter2@127.0.0.1:{port}/vqmon")
    message = cli("compute", code=2).stderr
    assert str(port) in message
    assert "hunter2" not in message
    assert "Traceback" not in message


def test_retention_counts_from_arrival_and_takes_text_first(store):
    write(store, [call(ts=1e9, input_text="hello", cost_usd=1)])

    def after(days, **periods):
        settings = load_settings({"retention": periods})
        retention.job.tick(Context(store, settings, time.time() + days * DAY))
        return [tuple(row.values()) for row in store.rows("SELECT input_text, cost_usd FROM calls")]

    assert after(0, text_days=60) == [("hello", 1)]
    assert after(45) == [("hello", 1)]  # the stored period holds without the settings
    assert after(62) == [(None, 1)]
    assert after(402) == []


def test_a_replicated_database_gets_replicated_tables():
    statements = [s for sql in schema.migrations().values() for s in schema._statements(sql)]
    tables = [schema._adapt(s, replicated=True) for s in statements if "MergeTree" in s]
    assert len(tables) > 20
    assert all("ENGINE = Replicated" in table for table in tables)
