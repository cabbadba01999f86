import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.events import T0, call, feedback, write
from tests.support.shop import (
    assert_same,
    compute,
    customer,
    dump,
    figures,
    killed_at,
    review,
    send,
    tables_with,
)
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.upkeep import backup, damage


def rows(store):
    """Each table's rows, however they are merged and in whatever order."""
    names = dump(store).keys() - {"tasks", "call_index", "job_runs", "state"}
    return {n: sorted(store.execute(f"SELECT * FROM {n} FINAL").splitlines()) for n in names}


@pytest.fixture(scope="module")
def backed_up(tmp_path_factory):
    """A home, its backup, its rows and its figures."""
    folder = tmp_path_factory.mktemp("backed_up")
    settings = load_settings({"home": folder / "home", "store": None})
    with open_store(settings) as store:
        send(store, settings, [*customer("acme"), *customer("bolt"), *customer("cora")])
        compute(store, settings)
        review(store, "acme")
        store.execute("CREATE TABLE later (x UInt8) ENGINE = ReplacingMergeTree ORDER BY x")
        store.insert("later", [{"x": 7}])
        compute(store, settings)
        backup.back_up(store, settings, folder / "backup", lambda *_: None)
        return folder / "home", folder / "backup", rows(store), figures(store)


def test_a_backup_holds_every_table_and_survives_any_copying(backed_up, settings, cli):
    _, folder, all_rows, expected = backed_up
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    assert folder.stat().st_mode & 0o077 == 0
    cli("restore", folder)
    with open_store(settings) as store:
        assert rows(store) == all_rows
        assert all_rows["later"] == [b"7"]
        compute(store, settings)
        assert_same(figures(store), expected)


def test_a_restore_undoes_neither_a_rollback_nor_a_sign_out(settings, cli, tmp_path):
    cli("rollout", "start", "cheaper", "--arm", "mini")
    cli("backup", tmp_path / "backup")
    cli("rollout", "stop", "cheaper")
    with open_store(settings) as store:
        store.insert("ended_logins", [{"id": "stolen", "expires": 2**31}])
        decisions = store.rows("SELECT * FROM rollout_log ORDER BY number")
    cli("restore", tmp_path / "backup", "--yes")
    with open_store(settings) as store:
        assert store.rows("SELECT * FROM rollout_log ORDER BY number") == decisions
        assert [row["percent"] for row in decisions] == [1, 0]
        assert store.column("SELECT id FROM ended_logins") == ["stolen"]


def test_writes_between_two_tables_leave_a_backup_that_adds_up(settings, cli, monkeypatch, home):
    with open_store(settings, serving=True) as store:
        run, sent = store.backend._borrow, []
        statements = itertools.count()

        def with_writes(read_only):
            if (not sent or sent[-1]) and next(statements) % 9 == 0:
                sent.append(None)
                name = f"c{len(sent)}"
                write(store, [call(id=name, cost_usd=1), feedback(call_id=name, value_usd=2)])
                sent[-1] = name
            return run(read_only)

        with monkeypatch.context() as patch:
            patch.setattr(store.backend, "_borrow", with_writes)
            patch.setattr(damage, "check", lambda *_, **__: [])
            cli("backup", "backup")
        assert "Stop `vqmon serve`" in cli("restore", "backup", "--yes", code=2).stderr
    assert "holds a backup already" in cli("backup", "backup", code=2).stderr
    assert not list((home / "store" / "shadow").glob("*/"))
    shutil.rmtree(home)
    cli("restore", "backup")
    with open_store(settings) as store:
        compute(store, settings)
        calls = store.value("SELECT count() FROM calls")
        assert 0 < calls < len(sent)
        totals = "SELECT [sum(token_usd), sum(reported_usd)] FROM unit_sums WHERE grain = 300"
        assert store.value(totals) == [calls, 2 * calls]
        assert store.value("SELECT uniqExact(id) FROM call_index") == calls
        assert damage.check(store, T0, in_full=True) == []


def test_it_asks_and_keeps_out_who_and_what_went_since(backed_up, home, settings, cli):
    shutil.copytree(backed_up[0], home, symlinks=True)
    with open_store(settings, serving=True) as store:
        cli("forget", "--user", "user-acme")
        cli("delete", "--where", "user=user-bolt", "--yes")
        expected = figures(store)
        write(store, [call(id="newer")])
    asked = cli("restore", backed_up[1], code=1)
    assert "arrived after the backup and would be lost" in asked.stdout
    assert "Nothing was changed. Add --yes" in asked.stderr

    # Killed between the two renames, when there is no store at all.
    with killed_at(Path, "rename", lambda path, _: path.name == "store.restored"):
        cli("restore", backed_up[1], input="yes\n")
    assert not (home / "store").exists()
    with open_store(settings) as store:
        compute(store, settings)
        found = figures(store)
        assert_same(found, {name: expected[name] for name in ("calls", "unit_sums", "scores")})
        assert tables_with(store, "user-acme", "I am acme", "user-bolt", "I am bolt") == set()
        assert "dead_letters" in tables_with(store, "user-cora")
    assert not [name for name in os.listdir(home) if name.startswith("store.re")]


def test_a_store_that_does_not_open_is_replaced_but_kept(backed_up, home, cli):
    shutil.copytree(backed_up[0], home, symlinks=True)
    (home / "store" / "metadata" / "vqmon" / "forgotten.sql").write_text("ATTACH TA")
    assert "run `vqmon forget`" in cli("restore", backed_up[1], "--yes", code=1).stderr
    assert len(list(home.glob("store.damaged-*"))) == 1
    assert cli("query", "SELECT count() FROM calls").stdout.split()[-1] == "15"


def test_what_is_no_whole_backup_changes_nothing(backed_up, home, cli, monkeypatch):
    assert "no store" in cli("backup", "somewhere", code=2).stderr
    assert "no whole backup" in cli("restore", "nowhere", code=2).stderr
    folder = shutil.copytree(backed_up[1], Path("copy"))
    manifest = json.loads((folder / "backup.json").read_text())
    file = folder / "store" / max(manifest["files"], key=manifest["files"].get)
    file.write_bytes(file.read_bytes()[::-1])
    assert "the backup is damaged" in cli("restore", folder, code=2).stderr
    (folder / "backup.json").write_text(json.dumps(manifest | {"files": {"../x": [0, ""]}}))
    assert "does not list" in cli("restore", folder, code=2).stderr
    assert os.listdir(home) == ["store.lock"]
    monkeypatch.setenv("VQMON_STORE", "clickhouse://127.0.0.1:1")
    for command in ("backup", "restore"):
        assert "BACKUP DATABASE" in cli(command, folder, code=2).stderr


def test_a_readmission_outlasts_restores_but_an_empty_store_readmits_nothing(home, settings, cli):
    def barred():
        with open_store(settings) as store:
            return store.column("SELECT key FROM deleted_events FINAL ORDER BY key")

    with open_store(settings, serving=True) as store:
        write(store, [call(id="mended"), call(id="unwanted")])
        cli("delete", "--where", "id=mended", "--yes")
        cli("delete", "--where", "id=unwanted", "--yes")
        cli("backup", "backup")
        cli("delete", "--readmit", 1)
    for _ in range(2):
        cli("restore", "backup", "--yes")
        assert barred() == ["call:unwanted"]
    shutil.rmtree(home / "store")
    assert barred() == []
    cli("restore", "backup", "--yes")
    assert barred() == ["call:mended", "call:unwanted"]
