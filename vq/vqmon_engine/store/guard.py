"""Runs SQL that a user typed: read-only, and away from files, URLs and other databases.

ClickHouse's `readonly` setting stops writes, but still lets `file()` read and `INTO OUTFILE`
write. So the engine's own parser first rewrites the query in its one spelling, without comments
or escapes. That text is checked, and that text is run.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from vqmon.errors import VqmonError
from vqmon_engine.store.backends import StoreError
from vqmon_engine.store.binding import bind
from vqmon_engine.store.cancelling import read_while
from vqmon_engine.store.queries import Store

MAX_SQL_CHARS = 100_000

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|\w+|\S""", re.DOTALL)
_STATEMENT = re.compile(r"\(*(SELECT|WITH)\b|(DESCRIBE|EXPLAIN|SHOW (TABLES|COLUMNS))\b")
_CLAUSES = {"FORMAT", "INFILE", "INSERT", "OUTFILE", "PARALLEL", "SETTINGS"}
_SAFE_TABLE_FUNCTIONS = {"format", "generate_series", "generateseries", "numbers", "values"}
_SAFE_SYSTEM_TABLES = {"columns", "functions", "numbers", "one", "parts", "tables"}
_REACHING_FUNCTIONS = re.compile(
    r"file(system.*)?|catboost.*|dict(get|has|isin).*|hascolumnintable"
    r"|get(clienthttpheader|macro|serversetting)"
)
_NAMES = """
    SELECT 'table function' AS kind, lower(name) AS name FROM system.table_functions
    UNION ALL SELECT 'function', lower(name) FROM system.functions
        WHERE categories IN ('AI', 'Introspection')
    UNION ALL SELECT 'database', lower(name) FROM system.databases
        WHERE name != currentDatabase()"""


class QueryError(VqmonError):
    """The query is wrong or not allowed. The store itself is fine."""


class Result(NamedTuple):
    names: list[str]
    rows: list[list[Any]]


def run_query(
    store: Store,
    sql: str,
    max_rows: int | None = None,
    is_wanted: Callable[[], bool] = lambda: True,
) -> Result:
    """Times come as RFC 3339, and NaN and infinity as None. It ends once it is not wanted."""
    return run_typed(store, sql, max_rows, is_wanted)[0]


def run_typed(
    store: Store,
    sql: str,
    max_rows: int | None = None,
    is_wanted: Callable[[], bool] = lambda: True,
) -> tuple[Result, list[str]]:
    """`run_query`, with the type of each column."""
    try:
        checked = _check(store, sql)
        if max_rows is not None and checked.startswith(("SELECT", "WITH", "(")):
            checked = f"SELECT * FROM ({checked}) LIMIT {max_rows + 1}"
        answer = read_while(store.backend, f"{checked}\nFORMAT JSONCompact", is_wanted)
    except StoreError as error:
        if re.search("Query memory limit exceeded|Limit for result exceeded", str(error)):
            raise QueryError(
                "a query may use 1 GiB of memory and return 256 MiB: narrow it, or use "
                "`vqmon export` for the events themselves"
            ) from None
        if found := re.search(r".*DB::Exception: (.*?\([A-Z_]+\))", str(error), re.DOTALL):
            raise QueryError(found[1].partition(": In scope SELECT formatQuery")[0]) from None
        raise
    result = msgspec.json.decode(answer)
    if max_rows is not None and len(result["data"]) > max_rows:
        raise QueryError(f"the result has more than {max_rows:,} rows: add a LIMIT")
    names, types = ([column[key] for column in result["meta"]] for key in ("name", "type"))
    return Result(names, result["data"]), types


def _check(store: Store, sql: str) -> str:
    if len(sql) > MAX_SQL_CHARS:
        raise QueryError(f"the query is longer than {MAX_SQL_CHARS:,} characters")
    reformat = bind("SELECT formatQuerySingleLine({sql:String}) FORMAT RawBLOB", {"sql": sql})
    text = store.backend.run(reformat, True).decode(errors="replace")
    if not _STATEMENT.match(text):
        raise QueryError("queries are read-only: use SELECT, DESCRIBE, EXPLAIN or SHOW TABLES")
    known = {(row["kind"], row["name"]) for row in store.rows(_NAMES)}
    tokens = _TOKEN.findall(text)
    words = [token.strip('`"').lower() for token in tokens]
    for position, (token, word) in enumerate(zip(tokens, words, strict=True)):
        following, then = [*words[position + 1 : position + 3], "", ""][:2]
        if token in _CLAUSES or token == ";":
            raise QueryError(f"{token} is not allowed: queries are read-only, and take no options")
        is_table_function = following == "(" and ("table function", word) in known
        if (
            (is_table_function and word not in _SAFE_TABLE_FUNCTIONS and token != "NULL")
            # Anywhere, since a function can also be named without brackets, as in APPLY.
            or _REACHING_FUNCTIONS.fullmatch(word)
            or ("function", word) in known
        ):
            raise QueryError(f"{token} is not allowed: queries can reach neither files nor URLs")
        is_safe = word == "system" and then in _SAFE_SYSTEM_TABLES
        if following == "." and ("database", word) in known and not is_safe:
            raise QueryError(f"{word}.{then} is not allowed: queries stay in vqmon's database")
    return text
