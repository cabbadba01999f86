"""Reads what a batch needs: calls as they were sent, and the rows that earlier batches wrote."""

import zlib
from collections.abc import Collection
from typing import NamedTuple, TypeVar

import msgspec

from vqmon_engine.jobs import Windows
from vqmon_engine.pillars.footprint.energy.spans import REQUEST_S
from vqmon_engine.pillars.safety.flags import MAY_HAVE_FINDINGS
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_model.dimensions import MODEL, PLACE, POOL, Place
from vqmon_model.facts import USER_GROUPS, Row
from vqmon_model.tables import TABLES
from vqmon_model.views import HAS_USAGE

R = TypeVar("R", bound=Row)
_PROVIDER, _REQUEST_MODEL = PLACE.index("provider"), PLACE.index("request_model")


class Sent(Row):
    """A row of `raw_calls`, without its text."""

    ts_us: int
    id: str
    place: Place
    experiments: dict[str, str]
    tags: dict[str, str]
    segment: str
    user: str
    user_group: int
    parent_id: str
    conversation: str
    kind: str
    status: str
    finish_reason: str
    endpoint: str
    service_tier: str
    zone: str
    duration_s: float | None
    request_s: float | None
    ttft_s: float | None
    logprob_mean: float | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_write_1h_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    usage: dict[str, float]
    billing: dict[str, str]
    usage_gap: str
    cost_usd: float | None
    energy_j: float | None
    has_usage: int
    health: tuple[str, ...]
    is_silent: int
    uses_tools: int
    may_have_findings: int
    sampled: bool
    sample_rate: float | None
    scan_rate: float | None
    # These two must be the last columns read: they are not part of the event, so the digest leaves
    # them out.
    arrival: int
    hidden: int
    digest: int = 0
    is_pooled: bool = False

    @property
    def ts(self) -> float:
        return self.ts_us / 1e6

    @property
    def provider(self) -> str:
        return self.place[_PROVIDER]

    @property
    def model(self) -> str:
        return self.place[MODEL]

    @property
    def request_model(self) -> str:
        return self.place[_REQUEST_MODEL]

    @property
    def pool(self) -> str:
        return self.place[POOL]


_WHO = """multiIf(user != '', user, conversation != '', 'c:' || conversation,
    'r:' || if(parent_id = '', id, parent_id))"""
_COMPUTED = {
    "ts_us": "toUnixTimestamp64Micro(ts)",
    "place": f"({', '.join(PLACE)})",
    "user_group": f"cityHash64({_WHO}) % {USER_GROUPS}",
    "request_s": REQUEST_S,
    "has_usage": HAS_USAGE,
    "is_silent": "toUInt8(empty(tool_calls) AND coalesce(output_chars, output_tokens, 1) = 0)",
    "uses_tools": "toUInt8(kind = 'tool' OR notEmpty(tool_calls))",
    "may_have_findings": f"toUInt8({MAY_HAVE_FINDINGS})",
    "arrival": "toUInt32(arrived)",
}
_SENT = ", ".join(_COMPUTED.get(name, name) for name in Sent.__struct_fields__[:-3])
_decode_sent = msgspec.json.Decoder(Sent).decode
_DECODERS = {kind: msgspec.json.Decoder(kind) for kind in TABLES}


def sent_calls(store: Store, keys: Collection[tuple[int, str]], may_be_hidden: bool) -> list[Sent]:
    if not keys:
        return []
    windows = Windows.of_calls(keys)
    hidden = f"(ts, id) IN (SELECT ts, id FROM duplicate_calls WHERE {windows.sql()})"
    # Of copies under one key, the table keeps the one inserted last. FINAL would cost more.
    lines = store.execute(f"""
        SELECT {_SENT}, {hidden if may_be_hidden else 0} FROM raw_calls WHERE {windows.calls()}
        ORDER BY toUInt64(splitByChar('_', _part)[3]) FORMAT JSONCompactEachRow""")
    calls = {}
    for line in lines.split(b"\n")[:-1]:
        call = _decode_sent(line)
        call.digest = zlib.crc32(line.rsplit(b",", 2)[0])
        calls[call.ts_us, call.id] = call
    return [calls[key] for key in keys if key in calls]


def stored(store: Store, kind: type[R], where: str) -> list[R]:
    """Every version, deleted or not, oldest first."""
    times = {"arrived": "toUInt32(arrived)", "bucket": "toUInt32(bucket)"}
    columns = ", ".join(times.get(name, name) for name in kind.__struct_fields__)
    lines = store.execute(
        f"SELECT {columns} FROM {TABLES[kind]} WHERE {where} FORMAT JSONCompactEachRow"
    )
    rows: list[R] = _DECODERS[kind].decode_lines(lines)  # type: ignore[assignment]
    rows.sort(key=lambda row: row.version)  # type: ignore[attr-defined]
    return rows


class Mentions(NamedTuple):
    times: dict[str, set[int]]  # of each id's copies
    waiting: list[tuple[int, str]]  # the calls that wait for one of the ids as an ancestor
    rated: set[str]  # the ids that have feedback or outcomes
    folded: set[str]  # the ids that have a fact under the given time


_MENTIONS = {
    "awaited": ("SELECT 1, ts_us, call_id FROM awaited WHERE ", "id"),
    "raw_feedback": ("SELECT 2, 0, call_id FROM raw_feedback WHERE ", "call_id"),
    "outcome_links": ("SELECT 2, 0, call_id FROM outcome_links WHERE ", "call_id"),
}


def mentions(
    store: Store,
    ids: Collection[str],
    sent: Collection[tuple[int, str]] = (),
    empty: Collection[str] = (),
) -> Mentions:
    """`times` covers all `ids`, the other fields only `sent`. Tables in `empty` are not read."""
    found = Mentions({}, [], set(), set())
    if not ids:
        return found
    selects = ["SELECT 0, toUnixTimestamp64Micro(ts), id FROM call_index WHERE " + among("id", ids)]
    if new_ids := {id_ for _, id_ in sent}:
        selects.append(f"SELECT 3, 0, id FROM facts WHERE {Windows.of_calls(sent).calls()}")
        selects += [
            select + among(column, new_ids)
            for table, (select, column) in _MENTIONS.items()
            if table not in empty
        ]
    lines = store.execute(" UNION ALL ".join(selects) + " FORMAT JSONCompactEachRow")
    for source, ts_us, id_ in msgspec.json.Decoder().decode_lines(lines):
        if source == 0:
            found.times.setdefault(id_, set()).add(ts_us)
        elif source == 1:
            found.waiting.append((ts_us, id_))
        else:
            (found.rated if source == 2 else found.folded).add(id_)
    return found


class Rating(NamedTuple):
    score_total: float = 0.0
    scores: int = 0
    value_total: float = 0.0
    valuations: int = 0


def ratings(store: Store, ids: Collection[str], *, of_calls: bool) -> dict[str, Rating]:
    """The feedback and outcomes of calls, or else of conversations."""
    if not ids:
        return {}
    target = "call_id" if of_calls else "conversation"
    chosen = among(target, ids) + " AND call_id = ''" * (not of_calls)
    found = store.columns(f"""
        SELECT {target}, sum(coalesce(score, 0)), count(score),
            sum(coalesce(value_usd, 0)), count(value_usd)
        FROM (
            SELECT call_id, target_conversation AS conversation, score, value_usd
            FROM latest_feedback WHERE versus_call_id = '' AND {chosen}
            UNION ALL
            SELECT call_id, conversation, NULL, value_usd FROM outcome_links FINAL WHERE {chosen}
        )
        GROUP BY {target}""")
    return {id_: Rating(*rest) for id_, *rest in zip(*found.values(), strict=True)}
