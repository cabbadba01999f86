import json

import pytest

from tests.support.events import call, write
from vqmon_engine.store.guard import QueryError, run_query


def test_ordinary_queries_run(store):
    write(store, [call(name="file('x')", input_tokens=3)])
    for sql, rows in {
        "select name, input_tokens from calls; -- a comment": [["file('x')", 3]],
        "WITH 'url(' AS url SELECT url, 0 / 0, toUInt64(1e15)": [["url(", None, 10**15]],
        "SELECT ts FROM calls WHERE ttft_s IS NULL AND (1 = 1)": [["2026-06-01T00:00:00.000000Z"]],
        "(SELECT 1) UNION ALL (SELECT 1)": [[1], [1]],
        "SELECT format('{}%', sum(number)), '{a:String}' FROM numbers(3)": [["3%", "{a:String}"]],
        "SELECT name FROM system.tables WHERE name = 'call_facts' LIMIT 1": [["call_facts"]],
    }.items():
        assert run_query(store, sql).rows == run_query(store, sql, 5).rows == rows
    assert ["calls"] in run_query(store, "SHOW TABLES").rows
    assert run_query(store, "DESCRIBE calls").rows[0][:2] == ["id", "String"]
    assert run_query(store, "EXPLAIN SELECT 1").rows


def test_nothing_is_written_and_no_file_or_url_is_reached(store, tmp_path):
    private, written = tmp_path / "private.txt", tmp_path / "written.txt"
    private.write_text("private")
    write(store, [call()])
    for sql in (
        "TRUNCATE TABLE raw_calls",
        "INSERT INTO forgotten (user_hash) VALUES ('x')",
        "WITH 1 AS x INSERT INTO forgotten (user_hash) SELECT 'x'",
        "SELECT 1; DROP TABLE raw_calls",
        "SET readonly = 0",
        "SELECT 1 SETTINGS readonly = 0",
        "SYSTEM STOP MERGES",
        f"SELECT 1 into/**/outfile '{written}'",
        f"SELECT file('{private}')",
        f"SELECT \"fi\\x6ce\" /* */ ('{private}')",
        f"SELECT * APPLY file FROM (SELECT '{private}')",
        f"SELECT * FROM file('{private}', 'LineAsString')",
        f"SELECT * FROM '{private}'",
        f"DESCRIBE file('{private}')",
        "SELECT * FROM system.users",
        "SELECT * FROM `system` . `disks`",
        "",
    ):
        with pytest.raises(QueryError):
            run_query(store, sql)
    assert not written.exists()
    assert store.value("SELECT count() FROM calls") == 1


def test_every_table_function_that_reaches_out_is_refused_by_name(store):
    for name in ("url", "s3", "remote", "mysql", "executable", "merge", "hasColumnInTable"):
        with pytest.raises(QueryError, match="neither files nor URLs"):
            run_query(store, f"SELECT 1 WHERE 1 IN (SELECT * FROM {name}())")


def test_the_command_prints_safely_and_hints_at_waiting_work(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(call(name="a\x1b[2J\tb", input_tokens=7)))
    cli("import", "a.jsonl")
    result = cli("query", "SELECT name, input_tokens, ttft_s FROM calls")
    assert result.stdout == "name\tinput_tokens\tttft_s\na\\x1b[2J\\tb\t7\tNULL\n"
    assert "vqmon compute" in result.stderr
    result = cli("query", "--json", "-", input="SELECT count() AS n FROM calls")
    assert result.stdout == '{"n":1}\n'
    assert "read-only" in cli("query", "DROP VIEW calls", code=2).stderr
