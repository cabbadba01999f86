"""Checks for drift as each hour ends. Late or imported data repeats the checks from its hour on."""

from vqmon_engine.analysis.drift.hours import summarise_hours
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_engine.jobs import Context, Job, Windows, amortising
from vqmon_engine.store import Store
from vqmon_model.durations import HOUR_S

_GRACE_S = 300  # for the hour's last calls to come in, and be priced and read


def _save(store: Store, next_check: int | None, last: int) -> None:
    """The time of the next check, and that of the last one ever."""
    store.save_state("drift", {"next": next_check, "last": last})


def _note(context: Context, windows: Windows) -> None:
    amortising.note(context, "drift", windows)


def _catch_up(context: Context) -> None:
    store, options = context.store, context.settings.section("drift", DriftSettings)
    state = store.load_state("drift") or {}
    if state.get("changed"):  # as the first release kept them
        _note(context, Windows(state["changed"]))
    start = state.get("next")
    end = max(state.get("last", 0), int(context.now - _GRACE_S) // HOUR_S * HOUR_S)
    if state.get("changed"):
        _save(store, start, end)
    for hours in amortising.ripe_hours(context, "drift", end):
        summarise_hours(store, options, hours)
        start = min(start or end, hours.starts[0] + HOUR_S)
        _save(store, start, end)
    if start is None or start > end:
        return
    from vqmon_engine.analysis.drift.checking import check, next_stretch
    from vqmon_engine.analysis.drift.features import with_pulled_model

    options = with_pulled_model(options, context.settings)
    while stretch := next_stretch(store, start, end):
        check(store, options, *stretch)
        start = stretch[1] + HOUR_S
        _save(store, start, end)
    if start <= end:
        _save(store, end + HOUR_S, end)


job = Job("drift", _note, tick=_catch_up, lane="text", every_s=120, idle_s=300, exclusive=True)
