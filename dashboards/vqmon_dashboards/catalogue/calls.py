"""Calls. The page draws this table as an explorer, with filters, orders and pages of its own."""

from vqmon_dashboards.catalogue import filters, sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_model.exploring import rows
from vqmon_model.tables import times_of

_MOST = 200
_CHOSEN = filters.only("f", source="facts")
_MATCHES = f"FROM facts AS f WHERE f.root_bucket >= t_from AND f.root_bucket < t_to AND {_CHOSEN}"
# The newest facts say how far back to read. It is fast without FINAL, so it allows for stale ones.
_SINCE = f"""(
    SELECT min(root_bucket) FROM (
        SELECT root_bucket
        FROM (SELECT f.root_bucket, f.root_id {_MATCHES} ORDER BY f.ts DESC LIMIT {50 * _MOST})
        GROUP BY root_bucket, root_id ORDER BY root_bucket DESC LIMIT {5 * _MOST}
    )
)"""
_SCOPE = "f.root_bucket >= since AND f.root_bucket < t_to"
_ROOTS = f"SELECT f.root_bucket, f.root_id {_MATCHES} AND f.root_bucket >= since"
_ROWS = rows.select(
    _SCOPE, times_of(f"{_SCOPE} AND (f.root_bucket, f.root_id) IN ({_ROOTS})"), having=[_CHOSEN]
)
_COLUMNS = {
    "Time": "r.ts", "Call": "r.id", "App": "r.app", "Function": "r.name", "User": "r.user",
    "Conversation": "r.conversation", "Model": "arrayStringConcat(r.models, ', ')",
    "Status": "r.status", "Latency": "r.duration_s", "Tokens": "r.tokens", "Cost": "r.cost_usd",
    "Value": "r.value_usd", "Score": "r.score", "Findings": "arrayStringConcat(r.findings, ', ')",
    "Warning": "if(r.unpriced > 0, 'Has unpriced requests', '')",
}  # fmt: skip

EXPLORER = Panel(
    "explorer", Kind.TABLE, "Root calls",
    "What happened last? Each row has the totals of a root call and all beneath it.", Unit.TEXT,
    sql.finish(f"""WITH {_SINCE} AS since
        SELECT {sql.columns(_COLUMNS)} FROM ({_ROWS}) AS r
        ORDER BY r.ts DESC, r.key DESC LIMIT {_MOST}"""),
    width=24,
    units={
        "Time": Unit.TIME, "Status": Unit.STATE, "Latency": Unit.SECONDS, "Tokens": Unit.COUNT,
        "Cost": Unit.USD, "Value": Unit.USD, "Score": Unit.SCORE,
    },
)  # fmt: skip

VIEW = View("calls", "Calls", "Which calls and conversations are behind a figure?", (EXPLORER,))
