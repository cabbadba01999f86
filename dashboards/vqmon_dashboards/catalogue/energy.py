"""Energy and carbon."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import CALLS, UNITS, columns, figure, percent, text
from vqmon_model import call_measures as cm
from vqmon_model import measures as m
from vqmon_model.expressions import Expr

_KNOWN = "c.energy_j IS NOT NULL"
_NO_ENERGY = "No energy figure: the model is not known to EcoLogits, and no GPU was sampled."
_NO_POOLS = "No GPU was sampled. Run vqmon agent --pool NAME on the model's host."


def _sources(column: str) -> str:
    return (
        f"arrayStringConcat(arraySort(groupUniqArrayIf(toString({column}), {column} != '')), ', ')"
    )


def _intensity(name: str, per: str, value: Expr, empty: str = _NO_ENERGY) -> Panel:
    return Panel(
        f"carbon-per-{name}", Kind.STAT, f"Carbon per {per}",
        f"What is emitted per {per}, counting operation, idle GPUs and hardware?", Unit.GRAMS,
        UNITS.using({"grams": value, "known": m.CARBON_COVERAGE}, figure(
            "m.grams", "if(value IS NULL, '', 'CO₂e, with idle GPUs and hardware')",
            sql.partly_known("m.known", "units"),
        )),
        width=8, empty=empty,
    )  # fmt: skip


CARBON = Panel(
    "carbon", Kind.STAT, "Carbon", "How much CO₂e came from operation, idle GPUs and hardware?",
    Unit.GRAMS,
    UNITS.total(figure(
        m.CARBON, text("", sql.amount(m.CARBON_PER_1K_TOKENS), " g per 1,000 output tokens"),
        sql.partly_known(m.CARBON_COVERAGE, "units"),
    )),
    width=6, empty="No call has an energy figure.",
)  # fmt: skip

_BY_POOL = CALLS.select(cm.ENERGY_BY_POOL, tail="GROUP BY c.pool")
_KWH = sql.amount(cm.TOTAL_ENERGY / 3.6e6)
_ENERGY = sql.finish(f"""
    SELECT {figure(
        cm.TOTAL_ENERGY,
        text("", _KWH, " kWh", f"if({cm.IDLE_ENERGY} > 0, ' with idle GPUs', '')", ", of which ",
             percent(cm.MEASURED_SHARE), " was measured"),
        sql.partly_known(cm.ENERGY_COVERAGE, "requests"),
    )}
    FROM {cm.with_idle(_BY_POOL, sql.between("p.bucket"))}""")  # fmt: skip

_EMISSIONS = UNITS.over_time(
    columns({
        "Operational": "sum(u.operational_g)",
        "Idle GPUs": "nullIf(sum(u.idle_g), 0)",
        "Embodied": "sum(u.embodied_g)",
    }),
    "u.has_carbon",
)  # fmt: skip
_GRID = CALLS.over_time(columns({"Grid intensity": cm.GRID_INTENSITY}), _KNOWN)

VIEW = View("energy", "Energy and carbon", "How much power does it use, and how clean?", (
    Panel(
        "energy", Kind.STAT, "Energy",
        "How much did the calls and their idle GPUs use, before PUE?", Unit.JOULES, _ENERGY,
        width=6, empty=_NO_ENERGY,
    ),
    Panel(
        "joules-per-token", Kind.STAT, "Energy per output token",
        "How much does one generated token take, with its share of the prompt?", Unit.JOULES,
        CALLS.total(figure(
            cm.ENERGY_PER_TOKEN, text("Source: ", f"nullIf({_sources('c.energy_source')}, '')")
        )),
        width=6, empty=_NO_ENERGY,
    ),
    Panel(
        "idle-share", Kind.STAT, "Idle share", "What share of the GPUs' energy served no call?",
        Unit.SHARE,
        sql.finish(f"""
            SELECT {figure(
                cm.IDLE_SHARE, text("", sql.amount("(sum(p.idle_j) / 3.6e6)"), " kWh idle"),
                sql.partly_known(cm.METERED_SHARE, "request time"),
            )}
            FROM pool_energy AS p WHERE {sql.between("p.bucket")}"""),
        width=6, empty=_NO_POOLS,
    ),
    CARBON,
    _intensity("1k-tokens", "1,000 output tokens", m.CARBON_PER_1K_TOKENS),
    _intensity("call", "call", m.CARBON_PER_CALL),
    _intensity("dollar", "dollar of value", m.CARBON_PER_USD, "Needs both carbon and value."),
    Panel(
        "emissions", Kind.COLUMNS, "Emissions and grid intensity",
        "Do emissions follow the traffic or the grid? Intensity is weighted by energy.", Unit.GRAMS,
        f"SELECT *\nFROM ({_EMISSIONS}) AS e\nLEFT JOIN ({_GRID}) AS g USING (time)\nORDER BY time",
        width=24, units={"Grid intensity": Unit.G_PER_KWH}, empty=_NO_ENERGY,
    ),
    Panel(
        "joules-per-token-by-model", Kind.LINES, "Energy per output token, by model",
        "Which model is the hungriest?", Unit.JOULES,
        CALLS.over_time(f"{cm.ENERGY_PER_TOKEN} AS value", _KNOWN, by="c.model"),
        empty=_NO_ENERGY,
    ),
    Panel(
        "energy-by-source", Kind.COLUMNS, "Measured against estimated",
        "How much of the calls' own energy, without idle GPUs, comes from a meter?", Unit.JOULES,
        CALLS.over_time("sum(c.energy_j) AS value", _KNOWN, by="c.energy_source"), empty=_NO_ENERGY,
    ),
    Panel(
        "idle-over-time", Kind.LINES, "Idle share by pool", "When do the GPUs run empty?",
        Unit.SHARE,
        sql.finish(f"""
            SELECT {sql.time_of("p.bucket")}, toString(p.pool) AS series, {cm.IDLE_SHARE} AS value
            FROM pool_energy AS p WHERE {sql.between("p.bucket", "step_from")}
            GROUP BY time, series ORDER BY time, series"""),
        empty=_NO_POOLS,
    ),
    Panel(
        "grid-by-zone", Kind.LINES, "Grid intensity by zone", "When and where is power cleanest?",
        Unit.G_PER_KWH,
        sql.finish(f"""
            SELECT {sql.time_of("g.ts", "greatest(t_step, 3600)")},
                concat(g.zone, ' (', g.basis, ')') AS series,
                avgWeighted(g.g_per_kwh, g.duration_s) AS value
            FROM grid_intensity AS g WHERE {sql.between("g.ts", "step_from")}
            GROUP BY time, series ORDER BY time, series"""),
        empty="No hourly series, so yearly averages are used. Load one with vqmon grid import.",
        finest_s=3600,
    ),
    Panel(
        "energy-by-model", Kind.TABLE, "By model", "How good is each model's figure?", Unit.JOULES,
        CALLS.total(
            columns({
                "Model": sql.named("c.model"),
                "Energy": "sum(c.energy_j)",
                "At least": "sum(coalesce(c.energy_low_j, c.energy_j))",
                "At most": "sum(coalesce(c.energy_high_j, c.energy_j))",
                "Requests with a figure": cm.ENERGY_COVERAGE,
                "Energy source": _sources("c.energy_source"),
                "Operational carbon": "sum(c.carbon_g)",
                "Embodied": "sum(c.embodied_g)",
                "Grid source": _sources("c.carbon_source"),
            }),
            f"(c.requests > 0 OR {_KNOWN})",
            'GROUP BY c.model ORDER BY "Energy" DESC NULLS LAST, c.model LIMIT 15',
        ),
        width=24,
        units={
            **dict.fromkeys(("Model", "Energy source", "Grid source"), Unit.TEXT),
            **dict.fromkeys(("Operational carbon", "Embodied"), Unit.GRAMS),
            "Requests with a figure": Unit.SHARE,
        },
    ),
))  # fmt: skip
