"""Reads traffic as workloads: the requests that one function makes of one model."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from vqmon_engine.analysis.scope import Scope
from vqmon_engine.pillars.cost.pricing import Request
from vqmon_engine.pillars.footprint.energy.spans import REQUEST_S
from vqmon_engine.store import Row, Store
from vqmon_model.durations import DAY_S
from vqmon_model.where import quoted

_LEAST_SILENT_GAPS = 20  # a model counts as given up after so many of its usual gaps
_INTERACTIVE_SHARE = 0.05
_TOKENS = tuple(name for name in Request._fields if name.endswith("_tokens"))


class Key(NamedTuple):
    app: str
    name: str
    provider: str
    model: str

    @classmethod
    def of(cls, row: Row) -> "Key":
        return cls(*(row[name] for name in cls._fields))

    def flags(self) -> str:
        """The options that pick its calls on the command line."""
        labels = (f"{name}={getattr(self, name)}" for name in ("app", "name", "model"))
        return " ".join(f"--where {shlex.quote(label)}" for label in labels)

    def rollout(self, arm: str) -> str:
        """The command that tries a change on real users."""
        name = re.sub(r"[^\w.]+", "-", f"{self.name or self.app}-{arm}").strip("-")
        return f"vqmon rollout start {name} --arm {arm} --steps 10,50,100"

    def sql(self) -> str:
        return f"({KEY}) = ({', '.join(map(quoted, self))})"


KEY = ", ".join(Key._fields)
# A conversation, or the steps of one call.
THREAD = "multiIf(conversation != '', conversation, parent_id != '', parent_id, id)"

# A request is wasted if it failed, or if the root call that it worked for did.
_FOR_FAILED_ROOTS = """
    SELECT id FROM facts FINAL WHERE ts >= {start:Time} AND ts < {end:Time} AND parent_id != ''
        AND root_id IN (
            SELECT id FROM facts FINAL
            WHERE ts >= {start:Time} AND ts < {end:Time} AND parent_id = '' AND status != 'ok')"""
_WASTED = f"(status != 'ok' OR id IN ({_FOR_FAILED_ROOTS}))"

# Prices are linear between the long-context thresholds, which the bands keep apart.
_SLICES = f"""
SELECT
    {KEY}, endpoint, request_model, service_tier, pool, usage_gap, billing, status,
    {_WASTED} AS is_wasted, count() AS requests, max(input_tokens) AS longest,
    {", ".join(f"sum({name}) / count() AS mean_{name}" for name in _TOKENS)},
    sumMap(CAST(usage, 'Map(String, Float64)')) AS all_usage, avg(cost_usd) AS reported_usd,
    avg({REQUEST_S}) AS latency_s,
    avgIf(coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0) AS cached, cached > 0)
        AS cached_size,
    countIf(streamed OR conversation != '' OR notEmpty(tool_calls)) AS interactive,
    countIf(zone != '' OR pool != '') AS placed, min(ts) AS first, max(ts) AS last
FROM call_events WHERE is_request AND %s
GROUP BY
    {KEY}, endpoint, request_model, service_tier, pool, usage_gap, billing, status, is_wasted,
    mapKeys(usage), cost_usd IS NULL, input_tokens IS NULL, output_tokens IS NULL,
    if(input_tokens <= 32000, 0, intDiv(input_tokens - 1, 4000))"""

_CARBON = f"""
SELECT
    {KEY}, {_WASTED} AS is_wasted, sum(carbon_g) AS operational, sum(embodied_g) AS embodied,
    min(energy_source = 'estimated' AND pool = '') AS is_estimated, max(pool) AS its_pool
FROM %s WHERE is_request AND carbon_g IS NOT NULL GROUP BY {KEY}, is_wasted"""


@dataclass(frozen=True)
class Slice:
    """Requests that are priced alike. `mean` is their average, so its counts need not be whole."""

    requests: int
    mean: Request
    status: str
    is_wasted: bool
    longest: int
    reported_usd: float | None
    latency_s: float | None
    cached_size: float  # of the prefix, in those that used a cache

    @property
    def is_billed(self) -> bool:
        """False for requests that failed before they used anything."""
        mean = self.mean
        known = (mean.input_tokens, mean.output_tokens, self.reported_usd)
        return self.status != "error" or bool(mean.usage_gap) or known != (None, None, None)


@dataclass
class Workload:
    key: Key
    first: float
    last: float
    slices: list[Slice] = field(default_factory=list)
    interactive: int = 0  # requests for which somebody seems to wait
    is_placed: bool = False  # its owner chose where it runs
    pool: str = ""
    # Operational and embodied grams, by whether the requests were wasted.
    carbon: dict[bool, tuple[float, float]] = field(default_factory=dict)
    is_estimated: bool = True  # its energy follows from its tokens
    # Above 1 if it has taken over from a model that its function gave up.
    scale: float = 1.0
    replaces: tuple[str, ...] = ()

    @property
    def requests(self) -> int:
        return sum(part.requests for part in self.slices)

    @property
    def input_tokens(self) -> float:
        return sum(part.requests * (part.mean.input_tokens or 0) for part in self.slices)

    @property
    def can_wait(self) -> bool:
        return self.interactive < _INTERACTIVE_SHARE * self.requests


def any_of(workloads: Iterable[Workload]) -> str:
    """A condition, or '' without workloads."""
    return " OR ".join(workload.key.sql() for workload in workloads)


def by_key(rows: Iterable[Row]) -> dict[Key, list[Row]]:
    """Groups rows by workload. A missing key gives an empty list."""
    found = defaultdict(list)
    for row in rows:
        found[Key.of(row)].append(row)
    return found


def read_workloads(store: Store, scope: Scope, now: float) -> list[Workload]:
    """The workloads still in use, priced as of `now`, since the savings lie ahead."""
    found: dict[Key, Workload] = {}
    for row in store.rows(_SLICES % scope.calls, **scope.times):
        key = Key.of(row)
        workload = found.setdefault(key, Workload(key, row["first"], row["last"]))
        workload.first = min(workload.first, row["first"])
        workload.last = max(workload.last, row["last"])
        workload.interactive += row["interactive"]
        workload.is_placed |= row["placed"] > 0
        workload.slices.append(_slice(row, now))
    for row in store.rows(_CARBON % scope.facts, **scope.times):
        if emitter := found.get(Key.of(row)):
            emitter.carbon[bool(row["is_wasted"])] = row["operational"], row["embodied"] or 0.0
            emitter.is_estimated &= bool(row["is_estimated"])
            emitter.pool = emitter.pool or row["its_pool"]
    functions = defaultdict(list)
    for key in sorted(found):
        functions[key.app, key.name].append(found[key])
    return [workload for own in functions.values() for workload in _in_use(own)]


def _slice(row: Row, now: float) -> Slice:
    labels = ("provider", "endpoint", "model", "request_model", "service_tier", "pool", "usage_gap")
    mean = Request(
        now,
        **{name: row[name] for name in (*labels, "billing")},
        **{name: row[f"mean_{name}"] for name in _TOKENS},
        usage={unit: total / row["requests"] for unit, total in row["all_usage"].items()},
    )
    return Slice(
        row["requests"], mean, row["status"], bool(row["is_wasted"]), row["longest"] or 0,
        row["reported_usd"], row["latency_s"], row["cached_size"] or 0,
    )  # fmt: skip


def _in_use(own: list[Workload]) -> list[Workload]:
    """The requests of a model that the function has given up pass to those it still uses."""
    latest = max(workload.last for workload in own)

    def is_given_up(workload: Workload) -> bool:
        span_s = workload.last - workload.first
        silence_s = max(DAY_S, _LEAST_SILENT_GAPS * span_s / workload.requests)
        return workload.requests >= _LEAST_SILENT_GAPS and latest - workload.last > silence_s

    kept = [workload for workload in own if not is_given_up(workload)]
    for workload in kept:
        workload.scale = sum(one.requests for one in own) / sum(one.requests for one in kept)
        workload.replaces = tuple(one.key.model for one in own if is_given_up(one))
    return kept
