"""A catalogue view as a Grafana dashboard."""

import json
from collections.abc import Iterator
from typing import Any

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from vqmon_dashboards.catalogue import VIEWS
from vqmon_dashboards.catalogue.framing import CHOICES, MARKS
from vqmon_dashboards.catalogue.model import GRID_WIDTH, View
from vqmon_dashboards.catalogue.sql import ALL
from vqmon_dashboards.grafana import panels
from vqmon_dashboards.grafana.datasource import PLUGIN, UID, Sql

FOLDER = "vqmon"  # the title and the uid


def to_plain(builder: Builder[Any]) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(JSONEncoder().encode(builder.build()))
    return plain


def dashboards(source_uid: str = UID) -> list[dict[str, Any]]:
    boards = [to_plain(_dashboard(view, source_uid)) for view in VIEWS]
    for board in boards:
        for control in (*board["links"], *board["annotations"]["list"]):
            del control["placement"]  # the SDK's default hides them in a menu
    return boards


def _dashboard(view: View, source_uid: str) -> build.Dashboard:
    built = build.Dashboard(view.title).uid(f"vqmon-{view.id}").description(view.question)
    built.tags([FOLDER]).timezone("utc").time("now-7d", "now").refresh("1m")
    built.tooltip(model.DashboardCursorSync.CROSSHAIR)
    source = build.DatasourceVariable("datasource").label("Data source").type(PLUGIN)
    built.with_variable(source.current(model.VariableOption(text=source_uid, value=source_uid)))
    for name, sql in CHOICES.items():
        built.with_variable(_variable(name, sql))
    for (name, sql), colour in zip(MARKS.items(), ("red", "purple", "blue"), strict=True):
        marks = build.AnnotationQuery().name(name).enable(True).icon_color(colour)
        built.annotation(marks.datasource(panels.SOURCE).target(Sql(sql, "table", "${datasource}")))
    for other in VIEWS:
        if other is not view:
            link = build.DashboardLink(other.title).type(model.DashboardLinkType.LINK)
            link.url(f"/d/vqmon-{other.id}").tooltip(other.question).icon("dashboard")
            built.link(link.include_vars(True).keep_time(True))
    for number, (panel, place) in enumerate(zip(view.panels, _places(view), strict=True), 1):
        built.with_panel(panels.build(panel, number, place))
    return built


def _variable(name: str, sql: str) -> build.QueryVariable:
    variable = build.QueryVariable(name).label(name.capitalize()).datasource(panels.SOURCE)
    variable.query({"editorType": "sql", "rawSql": sql})
    variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    variable.multi(False).allow_custom_value(False).include_all(True).all_value(ALL)
    return variable.current(model.VariableOption(text="All", value="$__all"))


def _places(view: View) -> Iterator[model.GridPos]:
    x = y = row_height = 0
    for panel in view.panels:
        if x + panel.width > GRID_WIDTH:
            x, y, row_height = 0, y + row_height, 0
        height = panels.HEIGHTS[panel.kind]
        yield model.GridPos(h=height, w=panel.width, x=x, y=y)
        x, row_height = x + panel.width, max(row_height, height)
