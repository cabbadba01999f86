"""A catalogue panel as a Grafana panel."""

import re
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue, FieldColorModeId, GridPos

from vqmon_dashboards.catalogue.gaps import hedged
from vqmon_dashboards.catalogue.model import TONES, Kind, Panel, Unit
from vqmon_dashboards.grafana import unfiltered
from vqmon_dashboards.grafana.datasource import PLUGIN, Sql

SOURCE = options.DataSourceRef(PLUGIN, "${datasource}")
HEIGHTS = {Kind.STAT: 4, Kind.NOTICE: 3} | dict.fromkeys(
    (Kind.LINES, Kind.COLUMNS, Kind.BARS, Kind.TABLE), 9
)

_UNITS = {
    Unit.COUNT: "short", Unit.NUMBER: "none", Unit.SCORE: "none", Unit.SHARE: "percentunit",
    Unit.RATIO: "suffix:×", Unit.USD: "currencyUSD", Unit.SECONDS: "s", Unit.JOULES: "joule",
    Unit.GRAMS: "massg", Unit.G_PER_KWH: "suffix: g/kWh", Unit.TIME: "dateTimeAsIso",
    Unit.TEXT: "string", Unit.STATE: "string", Unit.WRITTEN: "string",
}  # fmt: skip
_COLOURS = {"bad": "red", "warn": "orange", "good": "green"}
_COLOURED_TEXT = {"custom.cellOptions": {"type": "color-text"}}
_STATES = {
    **_COLOURED_TEXT,
    "color": {"mode": "fixed", "fixedColor": "text"},
    "mappings": [
        {
            "type": "value",
            "options": {
                word: {"color": _COLOURS[tone]} for tone, words in TONES.items() for word in words
            },
        }
    ],
}
_WARNING = {**_COLOURED_TEXT, "color": {"mode": "fixed", "fixedColor": "orange"}}
_SERIES = "${__field.labels.series}"
# By panel and column: what the page's URL calls the cell's value.
_ON_THE_PAGE = {"explorer": {"Call": "call", "Conversation": "transcript"}}

AnyPanel = stat.Panel | bargauge.Panel | table.Panel | timeseries.Panel


def build(panel: Panel, number: int, place: GridPos) -> AnyPanel:
    is_chart = panel.kind in (Kind.LINES, Kind.COLUMNS)
    if is_chart:
        built: AnyPanel = _chart(panel)
    elif panel.kind in (Kind.TABLE, Kind.NOTICE):
        built = _table(panel)
    else:
        built = _figures(panel)
    ignored = " or ".join(unfiltered.ignored(panel))
    built.id(number).title(panel.title).grid_pos(place).unit(_UNITS[panel.unit])
    built.description(panel.question + (ignored and f" Not filtered by {ignored}."))
    built.datasource(SOURCE)
    shape: Any = "timeseries" if is_chart else "table"
    built.with_target(Sql(unfiltered.query(panel), shape, "${datasource}"))
    if panel.unit is Unit.SCORE:
        built.decimals(2)
        if not is_chart:
            built.min(0).max(1)
    return built


def _override(built: table.Panel | timeseries.Panel, column: str, values: dict[str, Any]) -> None:
    built.override_by_name(column, [DynamicConfigValue(*item) for item in values.items()])


def _returns(panel: Panel, column: str) -> bool:
    return bool(re.search(rf'\bAS "?{column}\b', panel.sql))


def _figures(panel: Panel) -> stat.Panel | bargauge.Panel:
    # Shown row by row, a value is named after the row's text columns: its label, note and warning.
    rows = common.ReduceDataOptions().values(True).fields("/^value$/").calcs([])
    colour = FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue")
    if panel.kind is Kind.BARS:
        bars = bargauge.Panel().reduce_options(rows).color_scheme(colour).min(0).no_value("–")
        bars.orientation(options.VizOrientation.HORIZONTAL)
        bars.name_placement(options.BarGaugeNamePlacement.TOP)
        return bars.display_mode(options.BarGaugeDisplayMode.BASIC)
    figure = stat.Panel().reduce_options(rows).no_value("Unknown").wide_layout(False)
    figure.text_mode(options.BigValueTextMode.VALUE_AND_NAME)
    figure.text(common.VizTextDisplayOptions().title_size(12).value_size(30))
    return figure.color_mode(options.BigValueColorMode.NONE).graph_mode(
        options.BigValueGraphMode.NONE
    )


def _table(panel: Panel) -> table.Panel:
    built = table.Panel().show_header(panel.kind is Kind.TABLE).inspect(True).no_value("–")
    for column, unit in {**panel.units, "warning": Unit.TEXT, "Warning": Unit.TEXT}.items():
        if _returns(panel, column):
            look = (
                _WARNING if column.lower() == "warning" else _STATES if unit is Unit.STATE else {}
            )
            _override(built, column, {"unit": _UNITS[unit], **look})
    for column, name in _ON_THE_PAGE.get(panel.id, {}).items():
        url = f"${{page:raw}}/?view=calls&{name}=${{__value.raw:percentencode}}"
        link = {"title": "Open on vqmon's page", "url": url, "targetBlank": True}
        _override(built, column, {"links": [link]})
    return built


def _chart(panel: Panel) -> timeseries.Panel:
    built = timeseries.Panel().no_value(hedged(panel))
    built.color_scheme(FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC_BY_NAME))
    if panel.unit is not Unit.SCORE:
        built.axis_soft_min(0)
    built.legend(
        common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    )
    built.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    if panel.kind is Kind.COLUMNS:
        built.draw_style(options.GraphDrawStyle.BARS).fill_opacity(80).line_width(0)
        built.bar_alignment(options.BarAlignment.AFTER).show_points(options.VisibilityMode.NEVER)
        built.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    else:
        built.line_width(2)
    for column, unit in panel.units.items():
        _override(built, column, {
            "unit": _UNITS[unit], "custom.axisPlacement": "right", "custom.drawStyle": "line",
            "custom.stacking": {"mode": "none"}, "custom.fillOpacity": 0, "custom.lineWidth": 2,
        })  # fmt: skip
    if has_series := _returns(panel, "series"):
        _override(built, "value", {"displayName": _SERIES})
    for end in ("low", "high") if _returns(panel, "low") else ():
        # A fill needs the other end's name, which is not known when it holds a label.
        edge: dict[str, Any] = {"custom.lineWidth": 1, "custom.showPoints": "never"}
        edge["custom.lineStyle"] = {"fill": "dash", "dash": [4, 4]}
        if has_series:
            edge["displayName"] = f"{_SERIES}, {end}"
        elif end == "high":
            edge |= {"custom.fillBelowTo": "low", "custom.fillOpacity": 15}
        _override(built, end, edge)
    return built
