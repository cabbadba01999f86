"""Checks each call that has text, once, and stores what was found and that it was checked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from vqmon._redaction import RedactionSettings, redact
from vqmon_engine.jobs import Context, Windows
from vqmon_engine.pillars.safety import conversations, flags
from vqmon_engine.pillars.safety.cascade import Cascade
from vqmon_engine.pillars.safety.conversations import Signals
from vqmon_engine.pillars.safety.detector import Finding
from vqmon_engine.pillars.safety.pending import Pending, choose, pending_calls, with_text
from vqmon_engine.pillars.safety.reviewed import reviewed_rows
from vqmon_engine.store import Row
from vqmon_model import tasks

_MOST_EVIDENCE_CHARS = 500


class _Turn(NamedTuple):
    ts: float
    call_id: str
    root_id: str
    conversation: str
    signals: Signals
    weight: float
    app: str
    name: str
    model: str


def check_text(context: Context, windows: Windows) -> None:
    store = context.store
    cascade = Cascade(context)
    calls = pending_calls(store, windows, cascade.setup)
    if not calls:
        return
    most = cascade.most_checks
    chosen, skipped = choose([call for call in calls if not call.old_weight], most)
    # Check calls again after a change of detectors. Calls past the limit keep their earlier check,
    # and so do all calls while a detector is broken.
    redone = [] if cascade.problems else [call for call in calls if call.old_weight][:most]
    chosen = sorted(chosen + redone, key=lambda call: call.ts)
    version = store.new_version("raw_findings", "text_checks")
    stamp = {"setup": cascade.setup, "version": version}
    checks = [{"ts": call.ts, "call_id": call.id, **stamp} for call in skipped]
    findings: list[Row] = []
    turns: list[_Turn] = []
    for chunk, exchanges in with_text(store, chosen):
        for call, case in zip(chunk, cascade.check(exchanges), strict=True):
            check: Row = {"ts": call.ts, "call_id": call.id, "weight": call.weight, **stamp}
            if call.conversation and case.exchange.input:
                turn = _turn(call, conversations.signals_of(case))
                turns.append(turn)
                case.checks += [(conversations.DETECTOR, of) for of in conversations.CATEGORIES]
                check |= turn.signals._asdict()
                check |= {"conversation": call.conversation, "root_id": call.root_id}
                check |= {"app": call.app, "name": call.name, "model": call.model}
            if case.checks:
                check["detectors"], check["categories"] = zip(*case.checks, strict=True)
            checks.append(check)
            for detector, finding in case.findings() if case.suspicions else ():
                row = _row(context, _turn(call, Signals()), detector, finding)
                findings.append(row | {"arrived": call.arrived})
    findings = reviewed_rows(context, [*findings, *_across_turns(context, turns)])

    # The checks go last: a run killed before them is done again, and writes the same findings.
    store.insert("raw_findings", [row | {"version": version} for row in findings])
    if redone:
        scope = f"{windows.sql()} AND call_id IN {{ids:Array(String)}}"
        scope += f" AND detector NOT IN {flags.DETECTORS}"
        store.sweep("raw_findings", scope, version, ids=[call.id for call in redone])
    # A pattern across turns may be found on a call of an earlier batch.
    changed = {(round(row["ts"] * 1e6), row["call_id"]) for row in findings}
    store.insert("tasks", tasks.for_ids("findings", [*changed.difference(windows.keys or ())]))
    store.insert("text_checks", checks)


def _turn(call: Pending, signals: Signals) -> _Turn:
    return _Turn(
        call.ts, call.id, call.root_id, call.conversation, signals, call.weight,
        call.app, call.name, call.model,
    )  # fmt: skip


def _row(context: Context, turn: _Turn, detector: str, finding: Finding) -> dict[str, Any]:
    # Redact again: decoding or a user's detector may have revealed what redaction missed.
    options = context.settings.section("redaction", RedactionSettings)
    evidence = redact(finding.evidence[: 4 * _MOST_EVIDENCE_CHARS], options)[0]
    return {
        "ts": turn.ts,
        "call_id": turn.call_id,
        "category": finding.category,
        "subcategory": _storable(finding.subcategory[:64]),
        "side": finding.side,
        "detector": detector,
        "severity": finding.severity,
        "score": float(finding.score),
        "weight": turn.weight,
        "is_incident": bool(finding.is_incident),
        "app": turn.app,
        "name": turn.name,
        "model": turn.model,
        "evidence": _storable(evidence[:_MOST_EVIDENCE_CHARS]) or None,
    }


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _across_turns(context: Context, new: list[_Turn]) -> Iterator[Row]:
    if not new:
        return
    # Only a risky or pressing turn completes a pattern. It may have arrived before the turns that
    # precede it, so look both ways in time.
    reach = flags.HISTORY_WINDOWS
    nearby = flags.widen(Windows(turn.ts for turn in new), reach, reach).sql()
    new_ones = {turn.conversation for turn in new}
    tense = {turn.conversation for turn in new if turn.signals.risk or turn.signals.pressed}
    tense |= new_ones.intersection(
        context.store.column(
            f"SELECT conversation FROM text_checks WHERE {nearby} AND (risk > 0 OR pressed)"
        )
    )
    if not tense:
        return
    stored = context.store.columns(
        f"""
        SELECT toUnixTimestamp64Micro(ts) / 1e6 AS seconds, call_id, root_id, conversation,
            weight, app, name, model, {", ".join(Signals._fields)}
        FROM text_checks FINAL WHERE {nearby} AND conversation IN {{tense:Array(String)}}""",
        tense=tense,
    )
    calls = {
        row[1]: _Turn._make((*row[:4], Signals(*row[8:]), *row[4:8]))
        for row in zip(*stored.values(), strict=True)
    }
    calls |= {turn.call_id: turn for turn in new if turn.conversation in tense}
    # A turn is a root call. Until that has come, the last call beneath it stands in.
    by_root: dict[tuple[str, str], dict[str, _Turn]] = defaultdict(dict)
    for turn in sorted(calls.values(), key=lambda turn: (turn.call_id == turn.root_id, turn.ts)):
        by_root[turn.app, turn.conversation][turn.root_id] = turn
    fresh = {turn.call_id for turn in new}
    for roots in by_root.values():
        turns = sorted(roots.values())
        signals = [turn.signals for turn in turns]
        first = next((n for n, turn in enumerate(turns) if turn.call_id in fresh), len(turns))
        for n in range(first, len(turns)):
            for finding in conversations.find_patterns(signals[max(0, n - 10) : n + 1]):
                yield _row(context, turns[n], conversations.DETECTOR, finding)
