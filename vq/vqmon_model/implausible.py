"""The ranges of `vqmon.events` as SQL, for rows that an earlier release has written."""

from collections.abc import Iterator

import msgspec.inspect as types

from vqmon import ranges
from vqmon.events import Call, Drop, Event, Feedback, Gpu, Outcome
from vqmon_model.tasks import FOLD, IMPLAUSIBLE

TABLES: dict[type[Event], str] = {
    Call: "raw_calls",
    Feedback: "raw_feedback",
    Outcome: "raw_outcomes",
    Gpu: "raw_gpu",
    Drop: "raw_drops",
}
_MOST_OF_UNIT = ", ".join(f"match(unit, '{name}'), {most}" for name, most in ranges.USAGE.items())
# What the events check after their fields' own bounds.
_BETWEEN_FIELDS = {
    Call: (
        f"scan_rate > 0 AND scan_rate < {ranges.LEAST_CHANCE}",
        f"sampled AND sample_rate > 0 AND sample_rate < {ranges.LEAST_CHANCE}",
        f"arrayExists((unit, amount) -> amount > multiIf({_MOST_OF_UNIT}, {ranges.OTHER_USAGE}), "
        "mapKeys(usage), mapValues(usage))",
    ),
    Gpu: (
        "greatest(energy_j, coalesce(host_energy_j, 0)) "
        f"> {ranges.DEVICE_WATTS} * greatest(duration_s, 1)",
    ),
}


def is_beyond(kind: type[Event]) -> str:
    """A condition on the kind's table."""
    return f"({' OR '.join([*_bounds(kind), *_BETWEEN_FIELDS.get(kind, ())])})"


def _bounds(kind: type[Event]) -> Iterator[str]:
    """No release took a negative count, or a share outside 0 to 1, so those need no test."""
    struct = types.type_info(kind)
    assert isinstance(struct, types.StructType)
    for field in struct.fields:
        given = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
        if isinstance(given, types.IntType | types.FloatType):
            if given.ge:
                yield f"{field.name} < {given.ge}"
            if given.le and given.le > 1:
                yield f"{field.name} > {given.le}"
        elif isinstance(given, types.ListType | types.DictType) and given.max_length:
            yield f"length({field.name}) > {given.max_length}"


def statements() -> Iterator[str]:
    """SQL that posts a task to the fold for out-of-range rows, both stored and inserted later.

    An earlier release's ClickHouse exporter may still be writing. The token sorts before all
    others, so that the fold hears of the row before it is asked to add it.
    """
    for kind, table in TABLES.items():
        task = f"""
            SELECT '{FOLD}' AS job, '0' || lower(hex(rand64())) AS token, '{IMPLAUSIBLE}' AS topic,
                toUInt32(min(ts)) AS first, toUInt32(max(ts)) AS last
            FROM {table} WHERE {is_beyond(kind)} HAVING count() > 0"""
        yield f"DROP TABLE IF EXISTS {table}_to_check SYNC"
        yield f"CREATE MATERIALIZED VIEW IF NOT EXISTS {table}_to_check TO tasks AS {task}"
        yield f"INSERT INTO tasks (job, token, topic, first, last) {task}"
