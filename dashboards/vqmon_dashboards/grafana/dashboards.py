"""A catalogue view as a Grafana dashboard."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from vqmon_dashboards.catalogue import VIEWS
from vqmon_dashboards.catalogue.filters import ALL, for_grafana
from vqmon_dashboards.catalogue.framing import CHOICES, DIMENSIONS_IN_USE, MARKS
from vqmon_dashboards.catalogue.model import GRID_WIDTH, Panel, View
from vqmon_dashboards.grafana import panels, unfiltered
from vqmon_dashboards.grafana.datasource import PLUGIN, UID, Sql

FOLDER = "vqmon"  # the title and the uid
PAGE = "http://127.0.0.1:8765"


def to_plain(builder: Builder[Any]) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(JSONEncoder().encode(builder.build()))
    return plain


def dashboards(source_uid: str = UID, page: str = PAGE) -> list[dict[str, Any]]:
    """`page` is where links find the built-in page."""
    boards = [to_plain(_dashboard(view, source_uid, page.rstrip("/"))) for view in VIEWS]
    for board in boards:
        for control in (*board["links"], *board["annotations"]["list"]):
            del control["placement"]  # the SDK's default hides them in a menu
    return boards


def _dashboard(view: View, source_uid: str, page: str) -> build.Dashboard:
    built = build.Dashboard(view.title).uid(f"vqmon-{view.id}").description(view.question)
    built.tags([FOLDER]).timezone("utc").time("now-7d", "now").refresh("1m")
    built.tooltip(model.DashboardCursorSync.CROSSHAIR)
    source = build.DatasourceVariable("datasource").label("Data source").type(PLUGIN)
    built.with_variable(source.current(model.VariableOption(text=source_uid, value=source_uid)))
    for name, sql in CHOICES.items():
        variable = _variable(name, name.capitalize(), sql).include_all(True).all_value(ALL)
        built.with_variable(variable.current(model.VariableOption(text="All", value="$__all")))
    built.with_variable(_variable("by", "Break down by", DIMENSIONS_IN_USE).include_all(False))
    address = build.TextBoxVariable("page").label("vqmon's page").default_value(page)
    built.with_variable(address.current(model.VariableOption(text=page, value=page)))
    for (name, sql), colour in zip(MARKS.items(), ("red", "purple", "blue"), strict=True):
        marks = build.AnnotationQuery().name(name).enable(True).icon_color(colour)
        query = Sql(for_grafana(sql), "table", "${datasource}")
        built.annotation(marks.datasource(panels.SOURCE).target(query))
    for other in VIEWS:
        if other is not view:
            link = build.DashboardLink(other.title).type(model.DashboardLinkType.LINK)
            link.url(f"/d/vqmon-{other.id}").tooltip(other.question).icon("dashboard")
            built.link(link.include_vars(True).keep_time(True))
    drawn = [*unfiltered.notices(view), *view.panels]
    for number, (panel, place) in enumerate(zip(drawn, _places(drawn), strict=True), 1):
        built.with_panel(panels.build(panel, number, place))
    return built


def _variable(name: str, label: str, sql: str) -> build.QueryVariable:
    variable = build.QueryVariable(name).label(label).datasource(panels.SOURCE)
    variable.query({"editorType": "sql", "rawSql": for_grafana(sql)})
    variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    return variable.multi(False).allow_custom_value(False)


def _places(drawn: Sequence[Panel]) -> Iterator[model.GridPos]:
    x = y = row_height = 0
    for panel in drawn:
        if x + panel.width > GRID_WIDTH:
            x, y, row_height = 0, y + row_height, 0
        height = panels.HEIGHTS[panel.kind]
        yield model.GridPos(h=height, w=panel.width, x=x, y=y)
        x, row_height = x + panel.width, max(row_height, height)
