"""Says why a filter matches no call, with the values that there are."""

import difflib

from vqmon_engine.store.binding import bind
from vqmon_engine.store.queries import Store
from vqmon_model.where import TAG, Where, key_sql

_MOST_READ = 5_000
_MOST_SHOWN = 10


def why_none(store: Store, where: Where, start: float, end: float) -> str:
    """'' if a call of the period matches, or if the period has no call to match."""
    calls = _calls(start, end)

    def has(condition: str) -> bool:
        return bool(store.value(f"SELECT 1 {calls} AND {condition} LIMIT 1"))

    if not where or has(where.sql("facts")) or not has("1"):
        return ""
    for dimension, values in where.values.items():
        alone = Where({dimension: values})
        if not has(alone.sql("facts")):
            there_are = _what_exists(store, dimension, calls, values[0])
            return f"No call of the period has {alone}. {there_are}"
    return f"Each of these occurs in the period, but no call has them all: {where}."


def why_no_values(store: Store, dimension: str, start: float, end: float) -> str:
    """'' if a call of the period has a value of the dimension, or if the period has no call."""
    calls = _calls(start, end)
    has_value = f"SELECT 1 {calls} AND {key_sql(dimension, 'facts')} != '' LIMIT 1"
    if store.value(has_value) or not store.value(f"SELECT 1 {calls} LIMIT 1"):
        return ""
    return _what_exists(store, dimension, calls, "")


def _what_exists(store: Store, dimension: str, calls: str, wanted: str) -> str:
    """The dimension's values in the period or, for a tag that has none, the tags."""
    if dimension == "id":
        return "`vqmon calls` lists ids."
    if values := _commonest(store, key_sql(dimension, "facts"), calls):
        return f"The values of {dimension} are {_listed(values, wanted)}"
    if not dimension.startswith(TAG):
        return f"No call has a {dimension}."
    if tags := _commonest(store, f"concat('{TAG}', arrayJoin(mapKeys(tags)))", calls):
        return f"No call has that tag. The tags are {_listed(tags, dimension)}"
    return "No call has a tag. Set some with vqmon.context(tags={…})."


def _calls(start: float, end: float) -> str:
    period = "FROM facts FINAL WHERE ts >= {start:Time} AND ts < {end:Time}"
    return bind(period, {"start": start, "end": end})


def _commonest(store: Store, key: str, calls: str) -> list[str]:
    return store.column(f"""
        SELECT {key} AS found {calls} AND found != ''
        GROUP BY found ORDER BY count() DESC, found LIMIT {_MOST_READ}""")


def _listed(values: list[str], wanted: str) -> str:
    by_case = {value.casefold(): value for value in reversed(values)}
    likely = difflib.get_close_matches(wanted.casefold(), by_case, 1, 0.75)
    others = len(values) - _MOST_SHOWN
    more = f" and {others:,}{'+' * (len(values) == _MOST_READ)} more" * (others > 0)
    shown = ", ".join(value[:60] for value in values[:_MOST_SHOWN])
    return f"{shown}{more}." + "".join(f" Did you mean {by_case[one]}?" for one in likely)
