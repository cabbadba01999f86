"""What surrounds the panels: each filter's choices, and the marks on the time axes."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.drift import NEW_MODELS
from vqmon_dashboards.catalogue.overview import ALERTS_IN_SCOPE

MOST_CHOICES = 500


def _choices(label: str, within: str) -> str:
    """Grafana takes the first column as the value, and shows the second."""
    return sql.finish(f"""
        SELECT lower(hex(label)) AS value, label FROM (
            SELECT toString({label}) AS label FROM call_sums AS c
            WHERE c.grain = 86400 AND {sql.between("c.bucket", "intDiv(t_from, 86400) * 86400")}
                AND {within} AND label != ''
            GROUP BY label ORDER BY sum(c.calls + c.requests) DESC, label LIMIT {MOST_CHOICES}
        )
        ORDER BY label""")


CHOICES = {
    "app": _choices("c.app", "1"),
    "model": _choices("c.model", sql.chosen("c", "app")),
    "variant": _choices("arrayJoin(c.variants)", sql.chosen("c", "app")),
}


def _first_buckets(grain: int, within: str) -> str:
    """Where each release has its first calls, among the sums of one grain."""
    return f"""
        SELECT c.app AS app, c.environment AS environment, c.release AS release,
            min(c.bucket) AS first
        FROM call_sums AS c
        WHERE c.grain = {grain} AND {within} AND {sql.chosen("c", "app")}
        GROUP BY c.app, c.environment, c.release"""


def _narrowed(coarse: str, start_of: str, grain: int) -> str:
    """The same at a finer grain, for those of `coarse` that can lie in the range."""
    wanted = f"""
        SELECT first, app, environment, release FROM ({coarse})
        WHERE release != '' AND {sql.between("first", "intDiv(t_from, 86400) * 86400")}"""
    within = f"({start_of}(c.bucket, 'UTC'), c.app, c.environment, c.release) IN ({wanted})"
    return _first_buckets(grain, within)


_RELEASES = _narrowed(
    _narrowed(_first_buckets(86_400, "1"), "toStartOfDay", 3600), "toStartOfHour", 300
)

MARKS = {
    "Alerts": sql.finish(f"""
        SELECT a.since AS time, a.summary AS text, 'alert' AS tags
        FROM alerts AS a
        WHERE {ALERTS_IN_SCOPE} AND a.fired_at IS NOT NULL
            AND {sql.between("a.since", "step_from")}
        ORDER BY time DESC LIMIT 50"""),
    "New model versions": sql.finish(f"""
        SELECT n.first_hour AS time, concat(n.app, ' began to use ', n.model) AS text,
            'model' AS tags
        FROM {NEW_MODELS} ORDER BY time DESC LIMIT 50"""),
    "Releases": sql.finish(f"""
        SELECT r.first AS time,
            concat(r.app, ': first calls of release ', r.release,
                if(r.environment = '', '', concat(' in ', r.environment))) AS text,
            'release' AS tags
        FROM ({_RELEASES}) AS r WHERE {sql.between("r.first", "step_from")}
        ORDER BY time DESC LIMIT 100"""),
}
