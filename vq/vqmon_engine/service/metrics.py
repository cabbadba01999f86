"""The figures and the engine's own health, for Prometheus. What is unknown has no sample."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vqmon.settings import Settings
from vqmon_engine.ingest.backlog import due_windows, spooled_bytes
from vqmon_engine.store import Row, Store, StoreError
from vqmon_engine.upkeep import damage
from vqmon_model import measures, stale_settings

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_log = logging.getLogger("vqmon.service")
_MOST_APPS = 100
_PILLARS = ("economic", "social", "ethical", "environmental")


@dataclass(frozen=True)
class _Gauges:
    """Each column of `sql` is a label, or the value of the gauge with that name."""

    labels: Sequence[str]
    helps: dict[str, str]
    sql: str = ""

    def of(self, rows: list[Row]) -> Iterator[Metric]:
        for name, text in self.helps.items():
            gauge = GaugeMetricFamily(f"vqmon_{name}", text, labels=self.labels)
            for row in rows:
                if row[name] is not None:
                    gauge.add_metric([row[label] for label in self.labels], row[name])
            yield gauge


_LATEST_SCORES = f"""
    SELECT * REPLACE (if(s.app = '', '(all)', s.app) AS app) FROM vq_scores AS s
    WHERE model = '' AND variant = '' AND bucket = (
        SELECT max(bucket) FROM vq_scores WHERE bucket BETWEEN now() - 86400 AND now()
    )
    ORDER BY units DESC LIMIT {_MOST_APPS + 1}"""

_FROM_STORE = (
    # First, since damage can make those after it fail.
    _Gauges(
        ["kind"],
        {"store_damage": "Tables with detached or unreadable parts, or 1 for wrong figures."},
        f"""SELECT kind, countEqual((SELECT groupArray(toString(d.kind)) FROM damage AS d), kind)
            AS store_damage FROM (SELECT arrayJoin({[*damage.KINDS]}) AS kind)""",
    ),
    _Gauges(
        ["app"],
        {
            "vq": "The VQ score of the last 24 hours, from 0 to 1.",
            "vq_low": "The lower end of the VQ score's 95% interval.",
            "vq_high": "The upper end of the VQ score's 95% interval.",
            "vq_partial": "1 if a pillar of the VQ score has no data.",
        },
        f"SELECT app, vq, vq_low, vq_high, partial AS vq_partial FROM ({_LATEST_SCORES})",
    ),
    _Gauges(
        ["app", "pillar"],
        {"vq_pillar": "A pillar of the VQ score, from 0 to 1."},
        f"""SELECT app, pillar, vq_pillar FROM ({_LATEST_SCORES})
        ARRAY JOIN {list(_PILLARS)} AS pillar, [{", ".join(_PILLARS)}] AS vq_pillar""",
    ),
    _Gauges(
        ["app"],
        {
            "vcr": "Value divided by cost, over the priced units of the last 24 hours.",
            "vcr_coverage": "The share of those units that are priced.",
            "last_day_cost_usd": "The cost of the priced units of the last 24 hours.",
            "last_day_value_usd": "The value of the priced units of the last 24 hours.",
            "last_day_carbon_grams": "Operational, idle and embodied CO2e of the last 24 hours.",
            "last_day_calls": "Root calls of the last 24 hours.",
        },
        f"""SELECT if(u.app = '', '(all)', u.app) AS app,
            {measures.VCR} AS vcr, {measures.COVERAGE} AS vcr_coverage,
            {measures.COST} AS last_day_cost_usd, {measures.VALUE} AS last_day_value_usd,
            {measures.CARBON} AS last_day_carbon_grams, sum(u.calls) AS last_day_calls
        FROM unit_sums AS u WHERE u.grain = 300 AND u.bucket BETWEEN now() - 86400 AND now()
        GROUP BY ROLLUP(u.app) ORDER BY last_day_calls DESC LIMIT {_MOST_APPS + 1}""",
    ),
    _Gauges(
        ["severity"],
        {"alerts_firing": "Alerts that are firing and not silenced."},
        """SELECT severity, count() AS alerts_firing FROM alerts
        WHERE state = 'firing' AND NOT silenced GROUP BY severity""",
    ),
    _Gauges(
        # Prometheus keeps the label `job` for itself.
        ["name"],
        {
            "job_age_seconds": "The time since the job last succeeded.",
            "job_duration_seconds": "How long the job's last recorded run took.",
            "job_failing": "1 if the job's last run failed.",
        },
        """SELECT job AS name, dateDiff('ms', last_success, now64()) / 1000 AS job_age_seconds,
            duration_s AS job_duration_seconds, error != '' AS job_failing FROM job_status""",
    ),
    _Gauges(
        [],
        {"ingest_lag_seconds": "From a call's end to its arrival: the last minute's median."},
        """SELECT medianOrNull(greatest(0, toFloat64(arrived) - toFloat64(ts) - duration_s))
            AS ingest_lag_seconds FROM raw_calls WHERE arrived > now() - 60""",
    ),
    _Gauges(
        [],
        {"rejected_events": "Events that are set aside. `vqmon rejected list` shows why."},
        "SELECT count() AS rejected_events FROM dead_letters FINAL",
    ),
    _Gauges(
        [],
        {"stale_settings": "Processes that have not taken up their changed vqmon.toml."},
        f"SELECT count() AS stale_settings FROM ({stale_settings.NOTICES})",
    ),
    _Gauges(
        ["reason"],
        {"last_day_dropped_events": "Events that senders gave up in the last 24 hours."},
        """SELECT reason, sum(count) AS last_day_dropped_events FROM raw_drops FINAL
        WHERE ts > now() - 86400 GROUP BY reason ORDER BY 2 DESC LIMIT 20""",
    ),
)
_DUE = _Gauges(["name"], {"job_due_windows": "Five-minute windows that the job has yet to handle."})
_OWN = _Gauges(
    [],
    {
        "store_up": "1 if the store answered this scrape.",
        "spool_waiting_bytes": "Bytes in this machine's spool that are not yet in the store.",
    },
)


def render(store: Store, settings: Settings) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Figures(store, settings))
    return generate_latest(registry)


@dataclass(eq=False)
class _Figures(Collector):
    store: Store
    settings: Settings

    def collect(self) -> Iterable[Metric]:
        is_up = True
        try:
            for gauges in _FROM_STORE:
                yield from gauges.of(self.store.rows(gauges.sql))
            due = due_windows(self.store).items()
            yield from _DUE.of([{"name": name, "job_due_windows": n} for name, n in due])
        except StoreError as error:
            _log.warning("The store could not answer /metrics: %s", error)
            is_up = False
        waiting = spooled_bytes(self.settings)
        yield from _OWN.of([{"store_up": is_up, "spool_waiting_bytes": waiting}])
