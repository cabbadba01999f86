"""Derives again all that can be, and says what cannot."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field

from vqmon.settings import Settings
from vqmon_engine.jobs import WINDOW_S, Windows, locks
from vqmon_engine.pipeline import spans
from vqmon_engine.pipeline.runner import OnProgress
from vqmon_engine.store import Store, journal, parts, queue, schema
from vqmon_engine.upkeep import agreement, damage, recovery, running
from vqmon_engine.upkeep.agreement import Disagreement
from vqmon_engine.wording import counted, usd
from vqmon_model.tables import TABLES
from vqmon_model.tasks import READERS, for_ids

# These come back with every rebuild, or hold nothing that lasts.
_ALWAYS = {
    *TABLES.values(), "call_index", "awaited", "wrapping_calls", "duplicate_calls", "changes",
    "outcome_links", "call_costs", "day_rates", "leaderboard_ratings", "migrations", "job_runs",
    "engines", "engine_settings", "raw_damage", "dimension_days", "dimension_day_index",
    "advice",
}  # fmt: skip
_ENERGY = ("call_energy", "energy_spans", "energy_shares", "pool_windows")
# The jobs that write these again. The judge is never among them, as asking it costs money.
_JOBS = {
    "tasks": {job for jobs in READERS.values() for job in jobs} - {"fold", "judge", "deletion"},
    "raw_findings": {"safety_flags", "safety_text"},
    "text_checks": {"safety_text"},
    "call_checks": {"quality"},
    "incident_findings": {"incidents"},
    "scores": {"score"},
    **{table: {"energy"} for table in _ENERGY},
    **{f"drift_{name}": {"drift"} for name in ("hours", "texts", "checks", "episodes")},
    **{f"experiment_{name}": {"experiments"} for name in ("looks", "verdicts")},
}
_HOLDS = {
    "raw_calls": "the text and details of calls",
    "raw_feedback": "feedback",
    "raw_outcomes": "outcomes",
    "raw_gpu": "GPU samples",
    "grid_points": "grid intensity (load it again)",
    "review_labels": "review labels",
    "raw_false_alarms": "false alarms",
    "incident_statuses": "the states of incidents",
    "judge_verdicts": "the judge's verdicts",
    "forgotten": "who was forgotten (run `vqmon forget` again)",
    "deleted_events": "which events must stay deleted",
    "dead_letters": "rejected events",
    "state": "the retention periods, and what alerts and drift have learnt",
}


@dataclass
class Outcome:
    is_done: bool = False  # False if it would have thrown figures away
    found: list[damage.Damage] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # jobs
    left: list[damage.Damage] = field(default_factory=list)


def rebuild(
    store: Store, settings: Settings, accept_loss: bool, on_progress: OnProgress
) -> Outcome:
    outcome = Outcome()
    with locks.paused(settings.home):
        parts.detach_unreadable(store, {table for table, _ in parts.sizes(store)})
        journal.recover(store)
        detached = parts.detached(store)
        hit = {part.table for part in detached}
        _mend_inputs(store, hit)
        found = Disagreement()
        for stretch in agreement.stretches(store):
            agreement.compare(store, stretch, found)
        outcome.found = [*damage.of_parts("detached", detached), *damage.of_figures(found)]
        if recovered := recovery.recover_calls(store):
            outcome.mended.append(
                f"Put back {counted(recovered, 'call')} from the figures, with the price that each "
                "had. Text, parameters and billing details are missing until they are sent again."
            )
        outcome.lost = [
            f"Cannot be derived again: {_HOLDS.get(table, 'the rows')} in the detached parts of "
            f"{table}."
            for table in sorted(hit - _ALWAYS - _JOBS.keys())
        ]
        at_stake = _at_stake(store, found, hit)
        outcome.lost += at_stake
        if accept_loss or not at_stake:
            _derive(store, hit)
            outcome.is_done = True
            outcome.mended += _caveats(hit)
            for part in parts.detached(store):  # those of the derived tables went with them
                if accept_loss or part.table in _ALWAYS or part.table in _JOBS:
                    parts.drop(store, part)
            # With this command's settings, and before any job can see the sums half filled.
            running.run(store, settings, ["fold"], on_progress)
    if outcome.is_done:
        outcome.failed += running.run(store, settings, running.ALL_FIGURES, on_progress)
    outcome.left = damage.check(store, time.time(), in_full=True)
    return outcome


def _mend_inputs(store: Store, hit: Collection[str]) -> None:
    """What the fold reads beside the events, and does not write itself."""
    recovery.index_calls(store)
    if "duplicate_calls" in hit:
        for windows in Windows(queue.windows_since(store, 0)).split(288):
            spans.settle(store, windows)


def _at_stake(store: Store, found: Disagreement, hit: Collection[str]) -> list[str]:
    """Describes the figures that a rebuild would lose, because their events are gone."""
    stakes = []
    if traces := recovery.unfounded_calls(store, "raw_calls" in hit):
        stakes.append(f"The sums hold {counted(traces, 'call')} of which nothing else is left.")
    if found.unrated and "outcome_links" not in hit:
        stakes.append(
            f"The sums hold the ratings of {counted(found.unrated, 'call')}, and "
            f"{usd(found.unrated_usd)} of value, of which nothing else is left."
        )
    elif {"raw_feedback", "raw_outcomes"}.intersection(hit):
        stakes.append("The sums may hold ratings and value of which nothing else is left.")
    if {"review_labels", "judge_verdicts"}.intersection(hit):
        stakes.append("The sums may hold labels of which nothing else is left.")
    return stakes


def _derive(store: Store, hit: Collection[str]) -> None:
    summed = store.column(f"SELECT DISTINCT toUInt32(bucket) FROM sums WHERE grain = {WINDOW_S}")
    jobs = {"score", "experiments"}.union(*(_JOBS.get(table, ()) for table in hit))
    queue.post_to(store, jobs, [*summed, *queue.windows_since(store, 0)])
    found = store.columns("SELECT toUnixTimestamp64Micro(ts), id FROM raw_outcomes FINAL")
    store.insert("tasks", for_ids("outcomes", list(zip(*found.values(), strict=True))))
    if "raw_findings" in hit:  # as if other detectors had checked them
        store.execute("ALTER TABLE text_checks UPDATE setup = 0 WHERE 1")
    for key in ("day_rates", "leaderboard", "advice"):  # or their jobs would see no reason to write
        store.save_state(key, None)
    schema.derive_again(store)


def _caveats(hit: Collection[str]) -> list[str]:
    caveats = []
    if "facts" in hit:
        caveats.append("Calls whose facts were lost have been priced with today's settings.")
    if {"raw_findings", "text_checks", "call_checks", "drift_texts"}.intersection(hit):
        caveats.append("What was found in text is back only for calls whose text is still kept.")
    return caveats
