"""Value and cost."""

from dataclasses import replace

from vqmon_dashboards.catalogue import changes, filters, sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import CALLS, UNITS, amount, columns, figure, percent, text
from vqmon_model import call_measures as cm
from vqmon_model import measures as m
from vqmon_model.dimension_days import unit_figures
from vqmon_model.expressions import Expr, some, staged, when

_PRICED = {"priced_share": m.COVERAGE, "is_thin": m.COVERAGE < m.MIN_COVERAGE}
_THIN_WARNING = (
    f"if(m.is_thin, {text('Only ', sql.coverage('m.priced_share'), ' of units have a price')}, '')"
)
_VALUE_HINT = "Send value_usd with feedback, or scores and set value.success_usd."
_NO_PRICES = "No priced calls in this range. The Pipeline view says why a call has no price."
_ITEM_NAMES = {"gpu": "GPU time", "idle_gpu": "Idle GPU time", "carbon": "Carbon price"}
_LEFT_OUT = text("$", amount("m.left_out"), " of value is left out, as its cost is unknown")
_WARNING = f"""multiIf(
    m.is_thin, {_THIN_WARNING},
    abs(m.left_out) >= 0.01, {_LEFT_OUT},
    m.is_one_sided, 'Ratings are one-sided',
    m.is_sparse, 'Few units report a value', '')"""
# What the figures of value rest on, and the range that units without feedback leave open.
_BASIS = _PRICED | {
    "rated_share": m.RATED_SHARE, "valued_share": m.VALUED_SHARE, "is_open": m.VALUE_IS_OPEN,
    "is_one_sided": m.RATINGS_ARE_ONE_SIDED, "is_sparse": m.VALUE_IS_SPARSE,
    "left_out": m.LEFT_OUT_VALUE,
}  # fmt: skip
_SHARES = text(
    "", percent("m.rated_share"), " of units rated, ", percent("m.valued_share"), " valued"
)
_JUDGES = "if(m.label_weight > 0, 'ratings and labels', 'their ratings')"
_OPEN_VCR = amount("m.low"), "× to ", amount("m.high")
_VCR = _BASIS | {
    "vcr": m.VCR, "low": m.LEAST_VCR, "high": m.MOST_VCR, "reported": m.REPORTED_VALUE,
    "imputed": m.IMPUTED_VALUE, "cost": m.COST, "per_success": m.COST_PER_SUCCESS,
}  # fmt: skip


def _usd(value: str) -> str:
    return f"concat(if({value} < 0, '-$', '$'), {amount(f'abs({value})')})"


VCR = Panel(
    "vcr", Kind.STAT, "Value-to-cost ratio",
    "How many dollars of value does a dollar of cost bring?", Unit.RATIO,
    UNITS.using(_VCR | {"all_units": m.UNITS}, figure(
        "m.vcr",
        f"""multiIf(
            m.vcr IS NOT NULL, concat(
                {text("", _usd("coalesce(m.reported, 0)"), " of value reported, ",
                      _usd("coalesce(m.imputed, 0)"), " imputed")},
                if(m.is_open, {text(". ", _SHARES, ". Open range ", *_OPEN_VCR, "×")}, '')),
            m.all_units = 0, '',
            m.left_out != 0, 'Value was sent only for calls of unknown cost. See Pipeline.',
            coalesce(m.cost, 0) = 0, 'No cost is known. See the unpriced calls under Pipeline.',
            concat({text("$", amount("m.per_success"), " per success. ")}, '{_VALUE_HINT}'))""",
        _WARNING,
    )),
    width=6,
)  # fmt: skip

_VCR_BY_STEP = staged(_PRICED | {"vcr": m.VCR}, UNITS.over_time, "time")
_VCR_LINES = {
    "VCR": "if(is_thin, NULL, vcr)",
    f"VCR with under {m.MIN_COVERAGE:.0%} of units priced": "if(is_thin, vcr, NULL)",
}
VCR_OVER_TIME = Panel(
    "vcr-over-time", Kind.LINES, "Value-to-cost ratio over time",
    "Is a dollar of cost bringing more value or less?", Unit.RATIO,
    f"SELECT time, {columns(_VCR_LINES)}\nFROM ({_VCR_BY_STEP})\nORDER BY time",
    empty=f"No value is known in this range. {_VALUE_HINT}",
)  # fmt: skip

_VALUE_PARTS = {
    "Reported": m.REPORTED_VALUE,
    "Imputed": m.IMPUTED_VALUE,
    "Cost of incidents": when(some(m.INCIDENT_COST), 0 - m.INCIDENT_COST),
}

# App by app, since one app's ratings would hide another's.
_DOUBTS = ", ".join(f"if(m.holds_{n}, '{words}', '')" for n, words in enumerate(m.DOUBTS))
DOUBTS = Panel(
    "value-doubts", Kind.NOTICE, "How well value is known",
    "Does the feedback look like a fair sample of the traffic?", Unit.TEXT,
    UNITS.using(
        {"owner": sql.named("u.app")}
        | {f"holds_{n}": holds for n, holds in enumerate(m.DOUBTS.values())},
        "concat(arrayStringConcat(groupArraySorted(5)(m.owner), ', '), "
        "if(count() > 5, ' and more', ''), ': ', replaceAll(doubt, '`', '')) AS warning",
        "u.app",
        f"ARRAY JOIN [{_DOUBTS}] AS doubt WHERE doubt != '' GROUP BY doubt ORDER BY doubt",
    ),
    width=24, empty="Nothing to note.",
)  # fmt: skip


def _money(value: Expr, low: Expr, high: Expr, note: str) -> str:
    left_open = text("Partial feedback leaves ", _usd("m.low"), " to ", _usd("m.high"), " open")
    return UNITS.using(
        _BASIS | {"usd": value, "low": low, "high": high},
        figure(
            "m.usd",
            f"multiIf(m.usd IS NULL, '', m.is_open, {left_open}, {note})",
            f"if(m.usd IS NULL, '', {_WARNING})",
        ),
    )


COST = Panel(
    "cost", Kind.STAT, "Cost", "What did the priced units cost, with their overheads?", Unit.USD,
    UNITS.using(
        _PRICED | {"cost": m.COST, "per_1k": m.COST_PER_1K_CALLS},
        figure("m.cost", text("$", amount("m.per_1k"), " per 1,000 calls"), _THIN_WARNING),
    ),
    width=4, empty="No priced calls in this range.",
)  # fmt: skip

COST_BY_MODEL = Panel(
    "cost-by-model", Kind.COLUMNS, "Cost by model",
    "Which models is the money spent on?", Unit.USD,
    UNITS.over_time(f"{m.COST} AS value", "u.priced", by="u.model"),
    empty=_NO_PRICES,
)  # fmt: skip


def _worth_by(key: str, heading: str, title: str, question: str) -> Panel:
    return Panel(
        f"worth-by-{heading.lower()}", Kind.TABLE, title, question, Unit.USD,
        UNITS.using(
            {**_VCR, "label": sql.named(key), "all_calls": m.CALLS, "net": m.NET_VALUE},
            columns({
                heading: "m.label",
                "Calls": "round(m.all_calls)",
                "Cost": "m.cost",
                "Reported value": "m.reported",
                "Imputed value": "m.imputed",
                "Net value": "m.net",
                "VCR": "m.vcr",
                "Open range": f"if(m.is_open, {text('', *_OPEN_VCR, '×')}, '')",
                "Cost per success": "m.per_success",
                "Rated": "m.rated_share",
                "Valued": "m.valued_share",
                "Warning": _WARNING,
            }),
            key,
            "ORDER BY m.cost DESC NULLS LAST, m.label LIMIT 15",
        ),
        width=24,
        units={
            **dict.fromkeys((heading, "Open range", "Warning"), Unit.TEXT),
            "Calls": Unit.COUNT, "VCR": Unit.RATIO, "Rated": Unit.SHARE, "Valued": Unit.SHARE,
        },
    )  # fmt: skip


def _items() -> str:
    pairs = ", ".join(
        f"('{_ITEM_NAMES.get(name, name.capitalize())}', {cost})"
        for name, cost in m.COST_BY_ITEM.items()
    )
    items = UNITS.select(f"arrayJoin([{pairs}]) AS item")
    return sql.finish(
        f"SELECT item.1 AS label, item.2 AS value FROM ({items}) "
        "WHERE value > 0 ORDER BY value DESC"
    )


_BY_USER = unit_figures("t_from", "t_to", f"arrayPushBack({filters.USED}, 'user')")
_USERS = sql.finish(f"""
    SELECT name AS "User", its_calls AS "Calls", its_usd AS "Direct cost",
        its_usd / nullIf(all_usd, 0) AS "Share"
    FROM (
        SELECT u.user AS name, round(sum(u.calls)) AS its_calls,
            sum(u.token_usd + u.gpu_usd + u.electricity_usd) AS its_usd,
            sum(its_usd) OVER () AS all_usd
        FROM {_BY_USER} AS u WHERE {filters.only("u", source="units")} GROUP BY name
    )
    WHERE name != '' AND its_usd > 0 ORDER BY its_usd DESC, name LIMIT 10""")

VIEW = View("value", "Value and cost", "What does it bring, and where does the money go?", (
    DOUBTS,
    replace(VCR, width=8),
    Panel(
        "net-value", Kind.STAT, "Net value", "What is left of the value after the cost?", Unit.USD,
        _money(m.NET_VALUE, m.LEAST_NET_VALUE, m.MOST_NET_VALUE, "'Value less cost'"),
        width=8, empty=_VALUE_HINT,
    ),
    Panel(
        "value", Kind.STAT, "Value",
        "What did the priced units bring, less the cost of incidents?", Unit.USD,
        _money(m.VALUE, m.LEAST_VALUE, m.MOST_VALUE, _SHARES), width=8, empty=_VALUE_HINT,
    ),
    replace(COST, width=8),
    Panel(
        "cost-per-success", Kind.STAT, "Cost per success",
        "What does one unit that its user is happy with cost?", Unit.USD,
        UNITS.using(
            {**_PRICED, "usd": m.COST_PER_SUCCESS, "rate": m.SUCCESS_RATE,
             "label_weight": m.LABEL_WEIGHT},
            figure(
                "m.usd", text("", percent("m.rate"), " of units succeeded, by ", _JUDGES),
                _THIN_WARNING,
            ),
        ),
        width=8, empty="Needs a price and feedback scores.",
    ),
    Panel(
        "cache-savings", Kind.STAT, "Cache savings",
        "What did prompt caching save, net of the price of cache writes?", Unit.USD,
        CALLS.total(figure(
            "sum(c.cache_saving_usd)",
            text("", percent(cm.CACHED_SHARE), " of input was cached"),
        )),
        width=8, empty="No call has a known cache price.",
    ),
    VCR_OVER_TIME,
    Panel(
        "value-over-time", Kind.COLUMNS, "Reported and imputed value",
        "How much of the value was reported, and how much is inferred from ratings?", Unit.USD,
        staged(_VALUE_PARTS, UNITS.over_time, "time") + "\nORDER BY time",
        empty=f"No value is known in this range. {_VALUE_HINT}",
    ),
    COST_BY_MODEL,
    Panel(
        "cost-items", Kind.BARS, "What the money goes to",
        "How does the cost divide into tokens, GPUs and overheads?", Unit.USD, _items(),
        empty=_NO_PRICES,
    ),
    changes.ADVICE,
    changes.ADVICE_NOTES,
    _worth_by("u.name", "Function", "Costliest functions", "Is each function worth its cost?"),
    _worth_by("u.model", "Model", "Costliest models", "Is each model worth its cost?"),
    Panel(
        "costliest-users", Kind.TABLE, "Costliest users",
        "Who runs up the most direct cost?", Unit.USD, _USERS,
        width=24,
        units={"User": Unit.TEXT, "Calls": Unit.COUNT, "Share": Unit.SHARE},
        empty="No priced call names a user. Wrap calls in vqmon.context(user=…).",
    ),
))  # fmt: skip
