"""Up to when the figures are complete enough to judge."""

import functools

from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.jobs import WINDOW_S, Context
from vqmon_engine.pipeline.rates import unrated_days
from vqmon_engine.store import queue
from vqmon_model.durations import DAY_S

# The topics that a window's figures wait for. Feedback is left out, as more is always on its way.
_FIGURES = {"fold": ("calls", "redo", "rebuild"), "energy": ("pool", "gpu")}
_FINDINGS = {"safety_flags": ("flags",), "safety_text": ("text",), "fold": ("checks", "findings")}
_FROM_FINDINGS = ("incident_rate", "vq")
_FROM_VALUE = ("vcr", "vq", "net_value")
_COME_LATE = ("score", *_FROM_FINDINGS, *_FROM_VALUE)
_IN_FLIGHT_S = 60
_LONGEST_LAG_S = 6 * 3600


class Readiness:
    """Asks the store only when needed, and once."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def settled(self, metric: str) -> int:
        """The end of the last window whose feedback and findings should have come."""
        wait: float = _IN_FLIGHT_S
        if metric in _COME_LATE:
            wait = self._context.settings.section("alerts", AlertSettings).settle
        if metric in _FROM_VALUE:
            wait = max(wait, self._value_lag)
        return int(self._context.now - wait) // WINDOW_S * WINDOW_S

    def until(self, metric: str, start: float) -> int:
        """Like `settled`, but stops at the first window from `start` on that a job is behind on."""
        end = self.settled(metric)
        if end <= start:
            return end
        needs = [_FIGURES, _FINDINGS] if metric in _FROM_FINDINGS else [_FIGURES]
        behind = [
            max(waiting.first, int(start)) // WINDOW_S * WINDOW_S
            for waiting in self._backlog
            if waiting.last >= start
            and any(waiting.topic in of.get(waiting.job, ()) for of in needs)
        ]
        return min([end, *behind, *(day for day in self._unrated_days if day + DAY_S > start)])

    @functools.cached_property
    def _backlog(self) -> list[queue.Backlog]:
        """Of the jobs that have ever run on this store."""
        store = self._context.store
        waiting = queue.backlog(store)
        known = store.column("SELECT DISTINCT job FROM job_runs") if waiting else []
        return [one for one in waiting if one.job in known]

    @functools.cached_property
    def _unrated_days(self) -> list[int]:
        return unrated_days(self._context.store)

    @functools.cached_property
    def _value_lag(self) -> float:
        """How long nearly all reported value takes to come. Until then, VCR looks too low."""
        store, now = self._context.store, self._context.now
        known = store.load_state("alerts.value_lag")
        if known and 0 <= now - known["at"] < (3600 if known["lag"] else WINDOW_S):
            return float(known["lag"])
        valued = f"""
            SELECT ts, call_id, concat('c:', conversation) AS unit FROM raw_feedback
            WHERE value_usd IS NOT NULL AND ts > toDateTime({max(int(now) - 3 * DAY_S, 0)})
            ORDER BY cityHash64(id) LIMIT 300"""
        lag = store.value(f"""
            SELECT quantileExactOrNull(0.95)(dateDiff('second', c.began, f.ts))
            FROM ({valued}) AS f
            INNER JOIN (
                SELECT id AS target, min(ts) AS began FROM call_index
                WHERE id IN (SELECT call_id FROM ({valued})) GROUP BY id
                UNION ALL
                SELECT unit AS target, min(ts) AS began FROM conversations
                WHERE unit IN (SELECT unit FROM ({valued}) WHERE call_id = '') GROUP BY unit
            ) AS c ON c.target = if(f.call_id = '', f.unit, f.call_id)""")
        lag = min(max(lag or 0, 0), _LONGEST_LAG_S)
        store.save_state("alerts.value_lag", {"at": now, "lag": lag})
        return float(lag)
