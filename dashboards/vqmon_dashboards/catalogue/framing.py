"""What surrounds the panels: each filter's choices, and the marks on the time axes."""

from vqmon_dashboards.catalogue import filters, sql
from vqmon_dashboards.catalogue.drift import NEW_MODELS
from vqmon_dashboards.catalogue.overview import ALERTS_IN_SCOPE
from vqmon_model.dimension_days import listed, unit_figures
from vqmon_model.where import DIMENSIONS, TAG, Where, key_sql

MOST_CHOICES = 500
_MOST_IN_GRAFANA = 10_000  # a value that is not listed cannot be typed there
_MOST_TAGS = 100
# A tag with such a name is the likeliest answer to "worth it for whom?".
_CUSTOMERS = "(?i)^(customer|tenant|account|client|company|org|organi[sz]ation|workspace)(_?id)?$"

_DAYS = f"c.grain = 86400 AND {sql.between('c.bucket', 'intDiv(t_from, 86400) * 86400')}"
_PAIRS = "arrayJoin(arrayMap((k, v) -> concat(k, '=', v), mapKeys(c.tags), mapValues(c.tags)))"


def _busiest(label: str, rows: str, size: str, most: int) -> str:
    return f"""
        SELECT toString({label}) AS label FROM {rows} AND label != ''
        GROUP BY label ORDER BY {size} DESC, label LIMIT {most}"""


def _listed(labels: str, order: str = "label") -> str:
    """Grafana takes the first column as the value, and shows the second."""
    return sql.finish(f"SELECT lower(hex(label)) AS value, label FROM ({labels}) ORDER BY {order}")


def choices(dimension: str, most: int = MOST_CHOICES) -> str:
    """A dimension's busiest values in the chosen app. For the bare `TAG` they are KEY=VALUE."""
    within = "1" if dimension == "app" else sql.chosen("c", "app")
    if Where({dimension: ()}).fits_sums():
        label = "arrayJoin(c.variants)" if dimension == "variant" else f"c.{dimension}"
        sums = f"call_sums AS c WHERE {_DAYS} AND {within}"
        return _listed(_busiest(label, sums, "sum(c.calls + c.requests)", most))
    if dimension == TAG:
        units = f"units AS c WHERE {sql.between('c.bucket')} AND {within}"
        return _listed(_busiest(_PAIRS, units, "count()", most))
    units = f"{unit_figures('t_from', 't_to', listed([dimension]))} AS c WHERE {within}"
    return _listed(_busiest(key_sql(dimension, "units", "c"), units, "sum(c.calls)", most))


CHOICES = {name: choices(about, _MOST_IN_GRAFANA) for name, about in filters.VARIABLES.items()}

# Every dimension, with the tags in use. The first is the one to break down by until one is chosen.
# Old versions of rows do no harm here, so FINAL is spared.
_TAGS = _busiest(
    "arrayJoin(mapKeys(c.tags))", f"unit_rows AS c WHERE {sql.between('c.bucket')}", "count()",
    _MOST_TAGS,
)  # fmt: skip
DIMENSIONS_IN_USE = _listed(
    f"""
    SELECT label, indexOf({list(DIMENSIONS)}, label) AS place
    FROM (SELECT arrayJoin({list(DIMENSIONS)}) AS label)
    UNION ALL
    SELECT concat('{TAG}', t.label), if(match(t.label, '{_CUSTOMERS}'), 0, 99)
    FROM ({_TAGS}) AS t""",
    "place, label",
)

FINDINGS = _listed(f"""
    SELECT DISTINCT c.category AS label FROM finding_sums AS c WHERE {_DAYS} AND c.flagged > 0""")


def _first_buckets(grain: int, within: str) -> str:
    """Where each release has its first calls, among the sums of one grain."""
    return f"""
        SELECT c.app AS app, c.environment AS environment, c.release AS release,
            min(c.bucket) AS first
        FROM call_sums AS c
        WHERE c.grain = {grain} AND {within} AND {sql.chosen("c", "app", "environment")}
        GROUP BY c.app, c.environment, c.release"""


def _narrowed(coarse: str, start_of: str, grain: int) -> str:
    """`_first_buckets` at a finer grain, for the releases of `coarse` that may be in the range."""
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
