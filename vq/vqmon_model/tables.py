"""The tables of the derived rows, as SQL."""

import types
from typing import Annotated, get_args, get_origin, get_type_hints

from vqmon_model.facts import Fact, Row, Sum, UnitRow, UnitState

_TYPES = {str: "String", int: "Int64", float: "Float64", bool: "Bool"}
_OWN_TYPES = {"version": "UInt64", "deleted": "UInt8"}
_TS = "ts DateTime64(6, 'UTC') DEFAULT fromUnixTimestamp64Micro(ts_us, 'UTC') CODEC(Delta, ZSTD)"
_ARRIVED = "arrived DateTime('UTC') DEFAULT now() CODEC(ZSTD)"

TABLES: dict[type[Row], str] = {
    Fact: "facts",
    UnitState: "unit_states",
    UnitRow: "unit_rows",
    Sum: "sums",
}
# How each is ordered, and the rows in a granule: few where single rows are looked up.
_LAYOUTS = {
    Fact: ("PARTITION BY toYYYYMM(ts) ORDER BY (ts, id)", 512),
    UnitState: ("ORDER BY (unit, bucket)", 256),
    UnitRow: ("PARTITION BY toYYYYMM(bucket) ORDER BY (bucket, unit, piece)", 8192),
    Sum: ("ORDER BY (kind, grain, bucket, key)", 1024),
}
# They let a search skip the granules without a user, a conversation, a tag or a window's trees.
_INDEXES: dict[type[Row], list[str]] = {
    Fact: [
        "INDEX users user TYPE bloom_filter(0.005)",
        "INDEX conversations conversation TYPE bloom_filter(0.001)",
        "INDEX tag_values mapValues(tags) TYPE bloom_filter(0.005)",
        "INDEX roots root_bucket TYPE minmax",
    ]
}


def _type(hint: object) -> str:
    if get_origin(hint) is Annotated:
        return str(get_args(hint)[1])
    if isinstance(hint, types.UnionType):
        return f"Nullable({_type(get_args(hint)[0])})"
    assert isinstance(hint, type)
    return _TYPES[hint]


def _create(row: type[Row]) -> str:
    hints = get_type_hints(row, include_extras=True)
    columns = [
        f"{name} {_OWN_TYPES.get(name) or _type(hints[name])} "
        f"CODEC({'Delta, ZSTD' if name == 'ts_us' else 'ZSTD'})"
        for name in row.__struct_fields__
    ]
    columns += [_TS] * ("ts_us" in hints) + [_ARRIVED] * ("arrived" not in hints)
    columns += _INDEXES.get(row, [])
    layout, granule = _LAYOUTS[row]
    # To read one row, a whole block of each column is unpacked.
    blocks = "min_compress_block_size = 8192, " * (row is Fact)
    # With fsync, an insert is on disk before the next batch overwrites the journal that could
    # restore it.
    return (
        f"CREATE TABLE IF NOT EXISTS {TABLES[row]} ({', '.join(columns)})\n"
        f"ENGINE = ReplacingMergeTree(version, deleted) {layout}\n"
        f"SETTINGS index_granularity = {granule}, {blocks}fsync_after_insert = 1, "
        "min_bytes_for_wide_part = 33554432\nCOMMENT 'figures'"
    )


def statements() -> list[str]:
    return [_create(row) for row in TABLES]


def times_of(condition: str) -> str:
    """For a PREWHERE of `facts AS f FINAL`: the times at which some version meets the condition.

    Under FINAL, a skip index also reads all that overlaps the granules that it picks. One granule
    of late feedback can overlap the whole table, so the index is asked first, without FINAL.
    """
    return f"f.ts IN (SELECT f.ts FROM facts AS f WHERE {condition})"


def few_facts(condition: str) -> str:
    """What follows FROM, to read the facts of a condition that an index serves."""
    return f"facts AS f FINAL PREWHERE {times_of(condition)} WHERE {condition}"
