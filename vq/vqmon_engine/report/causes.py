"""Why a figure is missing or partial, as sentences to show beside it."""

import time

from vqmon.settings import Settings
from vqmon_engine.ingest import backlog
from vqmon_engine.pillars.footprint.carbon.summary import PERIOD
from vqmon_engine.pipeline.rates import unrated_days
from vqmon_engine.store import Row, Store, matching, queue
from vqmon_engine.times import iso
from vqmon_engine.wording import percent, usd
from vqmon_model import set_aside, unmatched
from vqmon_model.measures import MIN_COVERAGE
from vqmon_model.where import Where

_MONEY_JOBS = ("fold", "outcomes", "energy")
_USUAL_LAG_S = 600
# A live app's spool is seldom empty, but what it holds is newer than what is stored.
_HAS_LATER_CALLS = "SELECT 1 FROM call_sums WHERE grain = 300 AND bucket >= {end:Time} LIMIT 1"
_MOST_MODELS = 5
_NEEDS_VALUE = (
    "VCR needs value: send value_usd with feedback, or send scores and set success_usd "
    "under [value] in vqmon.toml. Until then, cost per success stands in."
)
WAITING = (
    "Events of this period are still being worked on, so figures are missing or incomplete. "
    "Try again shortly; if that lasts, see `vqmon doctor`."
)


def of_period(
    store: Store,
    settings: Settings,
    where: Where,
    start: float,
    end: float,
    has_calls: bool,
    lost: Row,
) -> list[str]:
    """`lost` is the unmatched feedback."""
    notes = ["The data is simulated."] * (settings.environment == "simulated")
    notes += [
        f"The {job} job failed, so figures may be stale. Run `vqmon doctor`."
        for job in store.column("SELECT job FROM job_status WHERE error != '' ORDER BY job")
    ]
    notes += filter(None, [unmatched.describe(**lost)])
    letters = set_aside.counted(PERIOD, "({app:String} = '' OR r.app = {app:String})")
    if count := store.value(letters, start=start, end=end, app=where.app or ""):
        notes.append(set_aside.SENTENCE.format(f"{count:,}"))
    if _is_waiting(store, settings, start, end, has_calls):
        notes.append(WAITING)
    if has_calls:
        return notes
    if mismatch := matching.why_none(store, where, start, end):
        return [*notes, mismatch]
    return notes if WAITING in notes else [*notes, _no_calls(store)]


def _is_waiting(
    store: Store, settings: Settings, start: float, end: float, has_calls: bool
) -> bool:
    """Whether the period has unprocessed events, apart from live traffic's usual lag."""
    if has_calls:
        end = min(end, time.time() - _USUAL_LAG_S)
    elif backlog.spooled_bytes(settings) and not store.value(_HAS_LATER_CALLS, end=end):
        return True
    waiting = queue.backlog(store)
    if any(one.job in _MONEY_JOBS and one.first < end and one.last >= start for one in waiting):
        return True
    # Until a day has its rates, the value settings seem to be missing.
    is_rating = any(one.job == "rates" for one in waiting)
    return is_rating and any(start - 86_400 < day < end for day in unrated_days(store))


def _no_calls(store: Store) -> str:
    first, last = store.rows(
        "SELECT minOrNull(bucket) AS first, maxOrNull(bucket) AS last FROM call_sums "
        "WHERE grain = 300"
    )[0].values()
    if first is None:
        return "No calls yet. Put @vqmon.monitor on a function and run your app."
    stored = f"{iso(first)} to {iso(last + 300)}"
    return f"No calls in this period. The store has calls from {stored}: see --from and --to."


def of_money(total: Row, models: list[Row], is_waiting: bool) -> list[str]:
    """`total` is a row of the breakdown, and `models` are the report's, if they are in hand."""
    names = list(dict.fromkeys(row["model"] or "(no model)" for row in models if row["unpriced"]))
    more = f" and {len(names) - _MOST_MODELS} more" * (len(names) > _MOST_MODELS)
    remedy = "`vqmon doctor` names what is unpriced."
    if names:
        remedy = f"Unpriced: {', '.join(names[:_MOST_MODELS])}{more}. `vqmon doctor` says why."
    notes = []
    if total["left_out_value_usd"]:
        notes.append(
            f"Value of {usd(total['left_out_value_usd'])} was reported for units without a full "
            "price, so it is in neither value nor VCR."
        )
    if total["coverage"] is not None and total["coverage"] < MIN_COVERAGE:
        notes.append(f"Low coverage: cost and VCR cover {percent(total['coverage'])} of units.")
    notes = [" ".join([*notes, remedy])] if notes else []
    lacks_value = total["value_usd"] is None and total["cost_usd"] is not None
    return notes + [_NEEDS_VALUE] * (
        lacks_value and not (is_waiting or total["left_out_value_usd"])
    )
