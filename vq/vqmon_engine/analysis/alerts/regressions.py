"""Regression rules: runs change detection over what is new, or again over history that changed."""

import hashlib
from collections.abc import Mapping

import msgspec

from vqmon_engine.analysis.alerts import traffic
from vqmon_engine.analysis.alerts.detection import REACH_S, Detector, Traffic, threshold
from vqmon_engine.analysis.alerts.episodes import Episode, command
from vqmon_engine.analysis.alerts.readiness import Readiness
from vqmon_engine.analysis.alerts.settings import AlertSettings, Regression
from vqmon_engine.analysis.alerts.traffic import Need
from vqmon_engine.analysis.alerts.watched import metric
from vqmon_engine.analysis.alerts.watches import Shift, Watch
from vqmon_engine.analysis.changes.arrivals import began_at
from vqmon_engine.analysis.changes.onset import Onset
from vqmon_engine.analysis.score.explain import Metric, explain
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.value import ValueSettings
from vqmon_engine.store import Store
from vqmon_engine.store.binding import literal
from vqmon_model.dimension_days import tiles
from vqmon_model.durations import DAY_S
from vqmon_model.where import EVERYTHING, Where

_STATE, _ACCEPTED = "alerts.regressions", "alerts.accepted"
# Raise it when a release changes how regressions are found, or what a metric means.
_METHOD = 1
_REPLAY_S = 30 * DAY_S
_KEEP_S = 60 * DAY_S
# The rest of the budget is left to drift, guardrails and silence.
SHARE_OF_BUDGET = 0.5
_COUNTS = ("units", "units * priced", "rated", "valued", "checked", "incidents")
_EXPLAINED_BY: dict[str, Metric] = {
    "vq": "vq",
    "vcr": "vcr",
    "net_value": "net_value",
    "incident_rate": "incident_rate",
    "cost": "vcr",
    "score": "vq",
    "carbon": "vq",
}


class _App(msgspec.Struct):
    watches: dict[str, Watch] = msgspec.field(default_factory=dict)
    # Counts over the days before `counted_until`, by which a backfill shows.
    counted_until: int = 0
    counts: list[float] = msgspec.field(default_factory=list)
    is_backfilled: bool = False


def watch(
    context: Context, rules: Mapping[str, Regression], ready: Readiness, is_serving: bool
) -> dict[str, list[Episode]]:
    store = context.store
    apps = msgspec.convert(store.load_state(_STATE) or {}, dict[str, _App], str_keys=True)
    before = msgspec.json.encode(apps)
    spans = traffic.spans_of_apps(store, context.now)
    accepted = store.load_state(_ACCEPTED) or {}
    _carry_over(context, rules, apps)
    filling = _notice_backfills(store, apps, is_serving)

    ends: dict[str, dict[str, int]] = {}
    for app, (first, last) in spans.items():
        own = apps.setdefault(app, _App())
        for name, rule in rules.items():
            if rule.app not in (None, app) or app in filling:
                continue
            signature = _signature(context, rule)
            kept = own.watches.get(name)
            if kept is None or kept.signature != signature:
                start = _replay_from(kept, max(first, last - _REPLAY_S))
                kept = own.watches[name] = Watch(start, signature=signature, method=_METHOD)
            _apply_acceptance(kept, accepted.get(name, {}).get(app, 0))
            if kept.cursor < min(last, ready.settled(rule.metric)):
                end = min(last, ready.until(rule.metric, kept.cursor))
                if end > kept.cursor:
                    ends.setdefault(app, {})[name] = end

    needs = {
        app: Need(
            min(apps[app].watches[name].cursor for name in due),
            max(due.values()),
            [shift for name in due for shift in apps[app].watches[name].shifts],
        )
        for app, due in ends.items()
    }
    counted = {app: need.end // 3600 * 3600 for app, need in needs.items()}
    for app, counts in _count(store, counted).items():
        apps[app].counted_until, apps[app].counts = counted[app], counts
    z = _threshold(context, spans)
    for app, sums in traffic.read(store, needs):
        for name, end in ends[app].items():
            _advance(context, rules[name], app, sums, apps[app].watches[name], end, z)
    if msgspec.json.encode(apps) != before:
        store.save_state(_STATE, apps)
    return {
        name: [
            _episode(rule, app, shift, own.watches[name].cursor)
            for app, own in apps.items()
            if name in own.watches and rule.app in (None, app)
            for shift in own.watches[name].shifts
        ]
        for name, rule in rules.items()
    }


def replay(context: Context, rule: Regression, start: float, end: float) -> list[Episode]:
    """What the rule would have done, had it been switched on at `start`. Nothing is stored."""
    spans = traffic.spans_of_apps(context.store, end)
    needs = {
        app: Need(max(first, int(start) // 3600 * 3600), min(last, int(end)))
        for app, (first, last) in spans.items()
        if rule.app in (None, app) and last > start
    }
    episodes = []
    for app, sums in traffic.read(context.store, needs):
        fresh = Watch(needs[app].start)
        _advance(context, rule, app, sums, fresh, needs[app].end, _threshold(context, spans))
        episodes += [_episode(rule, app, shift, fresh.cursor) for shift in fresh.shifts]
    return episodes


def accept(store: Store, rule: str, app: str, since: float) -> None:
    """Make what has been seen from `since` on the baseline."""
    accepted = store.load_state(_ACCEPTED) or {}
    accepted.setdefault(rule, {})[app] = int(since)
    store.save_state(_ACCEPTED, accepted)


def cause(
    context: Context, name: str, app: str, start: float, end: float, where: Where = EVERYTHING
) -> str:
    """The likeliest cause, found against the same hours a day earlier, or else the day before."""
    if name not in _EXPLAINED_BY:
        return ""
    by, length = _EXPLAINED_BY[name], min(end - start, DAY_S)
    # The start is an estimate, so what lies near it belongs to neither side for sure.
    first, last = start + length / 12, start + length * 11 / 12
    own = Where({**where.values, "app": (app,)})
    for before in ((first - DAY_S, last - DAY_S), (start - DAY_S, start - length / 12)):
        found = explain(context.store, context.settings, by, before, (first, last), own)
        if found.change is not None:
            return found.headline() if metric(by).better * found.change < 0 else ""
    return ""


def where_to_look(name: str, app: str, since: float) -> str:
    if name in ("vq", "vcr", "net_value", "incident_rate"):
        return command("explain", "--metric", name, app=app, start=since)
    return command("report", app=app, start=since)


def _advance(
    context: Context, rule: Regression, app: str, sums: Traffic, kept: Watch, end: int, z: float
) -> None:
    scales = context.settings.section("vq", VqSettings)
    Detector(sums, kept, metric(rule.metric, scales), rule.least_change, z).advance(end)
    for shift in kept.shifts:
        length = min((shift.ended or end) - shift.since, DAY_S)
        # Again as evidence grows, but ever more rarely.
        if length >= 4 * shift.explained_s:
            period = shift.since, shift.since + length
            shift.cause = cause(context, rule.metric, app, *period)
            shift.call_id = _example(context.store, rule.metric, app, *period)
            if rule.metric == "incident_rate":
                shift.cause = f"{_commonest(context.store, app, *period)} {shift.cause}".strip()
            if shift.earliest and shift.latest:
                onset = Onset(shift.since, shift.earliest, shift.latest)
                shift.cause = f"{shift.cause} {began_at(context.store, app, onset, end)}".strip()
            shift.explained_s = length


def _commonest(store: Store, app: str, start: int, end: int) -> str:
    kind = store.value(f"""
        SELECT concat(category, if(subcategory = '', '', concat(' (', subcategory, ')'))) AS kind
        FROM findings WHERE {_scope(app, start, end)} AND is_incident
        GROUP BY kind ORDER BY count() DESC, kind""")
    return f"The commonest incident is {kind}." if kind else ""


def _scope(app: str, start: int, end: int) -> str:
    return f"app = {literal(app)} AND ts >= toDateTime({start}) AND ts < toDateTime64({end}, 6)"


def _example(store: Store, name: str, app: str, start: int, end: int) -> str:
    scope = _scope(app, start, end)
    if name == "incident_rate":
        sql = f"SELECT argMax(call_id, ts) FROM findings WHERE {scope} AND is_incident"
    elif name == "error_rate":
        sql = f"SELECT argMax(id, ts) FROM raw_calls WHERE {scope} AND status = 'error'"
    elif name == "latency":
        sql = f"SELECT argMax(id, coalesce(duration_s, 0)) FROM raw_calls WHERE {scope}"
    else:
        return ""
    return str(store.value(sql))


def _episode(rule: Regression, app: str, shift: Shift, cursor: int) -> Episode:
    of = metric(rule.metric)
    summary = f"{of.label[0].upper()}{of.label[1:]} of {app} {'fell' if of.better > 0 else 'rose'}"
    if shift.value is not None and shift.baseline is not None:
        summary += f" from {of.show(shift.baseline)} to {of.show(shift.value)}"
    return Episode(
        app=app,
        since=shift.since,
        since_earliest=shift.earliest,
        since_latest=shift.latest,
        raised=shift.raised,
        through=shift.ended or cursor,
        is_over=shift.ended is not None,
        summary=f"{summary}.",
        cause=shift.cause,
        look=where_to_look(rule.metric, app, shift.since),
        call_id=shift.call_id,
        value=shift.value,
        baseline=shift.baseline,
    )


def _threshold(context: Context, spans: Mapping[str, tuple[int, int]]) -> float:
    """The budget is shared by every app of every regression rule."""
    settings = context.settings.section("alerts", AlertSettings)
    rules = [rule for rule in settings.enabled.values() if isinstance(rule, Regression)]
    series = sum(1 if rule.app else len(spans) for rule in rules)
    return threshold(SHARE_OF_BUDGET * settings.false_alarms_per_month / max(series, 1))


def _signature(context: Context, rule: Regression) -> str:
    parts = [rule.metric, str(rule.least_change)]
    if rule.metric in ("vcr", "vq", "net_value"):
        parts.append(context.settings.section("value", ValueSettings).model_dump_json())
    if rule.metric == "vq":
        parts.append(context.settings.section("vq", VqSettings).model_dump_json())
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


def _carry_over(context: Context, rules: Mapping[str, Regression], apps: dict[str, _App]) -> None:
    """What an earlier release judged stays judged: an upgrade is no reason for an alert."""
    for own in apps.values():
        for name, kept in own.watches.items():
            if kept.method != _METHOD and name in rules:
                kept.method, kept.news_from = _METHOD, kept.cursor
                kept.signature = kept.signature and _signature(context, rules[name])
                own.counts = []


def _replay_from(kept: Watch | None, start: int) -> int:
    """Early enough to find an open shift again, however old."""
    return min(start, kept.open.since // 3600 * 3600) if kept and kept.open else start


def _apply_acceptance(kept: Watch, floor: int) -> None:
    if floor > kept.floor:
        kept.floor, kept.shifts = floor, []
    kept.shifts = [s for s in kept.shifts if (s.ended or kept.cursor) > kept.cursor - _KEEP_S]


def _notice_backfills(store: Store, apps: dict[str, _App], is_serving: bool) -> set[str]:
    """Marks judged history to be judged again if it has grown. Returns the apps still growing."""
    filling = set()
    counted = {app: own.counted_until for app, own in apps.items() if own.counts}
    for app, counts in _count(store, counted).items():
        own = apps[app]
        growth = max((new - old) / (old + 100) for new, old in zip(counts, own.counts, strict=True))
        if growth > (0.01 if own.is_backfilled else 0.05):
            own.is_backfilled, own.counts = True, counts
            # Half an import, such as calls without their feedback, would look like a regression.
            if is_serving:
                filling.add(app)
                continue
        if own.is_backfilled:
            own.is_backfilled = False
            for kept in own.watches.values():
                kept.signature = ""
    return filling


def _count(store: Store, ends: Mapping[str, int]) -> dict[str, list[float]]:
    if not ends:
        return {}
    wanted = " OR ".join(
        f"(app = {literal(app)} AND {tiles(max(end - REACH_S, 0), end)})"
        for app, end in ends.items()
    )
    counts = ", ".join(f"toFloat64(sum({count}))" for count in _COUNTS)
    rows = store.rows(
        f"SELECT app, [{counts}] AS counts FROM unit_rollup WHERE {wanted} GROUP BY app"
    )
    return {app: [0.0] * len(_COUNTS) for app in ends} | {row["app"]: row["counts"] for row in rows}
