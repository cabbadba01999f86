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
}
