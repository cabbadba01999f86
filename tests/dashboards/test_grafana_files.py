import itertools
import re

import yaml

from tests.support.grafana import PLUGIN
from tests.support.grafana_queries import FILTERS, boards
from tests.support.services import ROOT
from vqmon_dashboards.catalogue import PANELS, VIEWS
from vqmon_dashboards.catalogue.filters import for_grafana
from vqmon_dashboards.grafana.dashboards import dashboards
from vqmon_dashboards.grafana.files import generated

BOARDS = boards()


def provisioning(kind):
    return yaml.safe_load((ROOT / f"deploy/grafana/provisioning/{kind}/vqmon.yaml").read_text())


def test_the_committed_files_are_not_stale():
    files = generated()
    found = [*ROOT.glob("dashboards/grafana/*"), *ROOT.glob("deploy/grafana/provisioning/*/*")]
    committed = {path.relative_to(ROOT).as_posix(): path.read_text() for path in found}
    stale = sorted(name for name in {*files, *committed} if files.get(name) != committed.get(name))
    assert not stale, "run: python -m vqmon_dashboards.grafana.files"


def test_an_id_names_one_panel():
    assert all(PANELS[panel.id] == panel for view in VIEWS for panel in view.panels)


def test_grafana_runs_the_same_sql_as_the_page():
    by_title = {board["title"]: board for board in BOARDS}
    assert len(by_title) == len(VIEWS)
    for view in VIEWS:
        drawn = [p for p in by_title[view.title]["panels"] if "do not apply" not in p["title"]]
        assert [one["title"] for one in drawn] == [panel.title for panel in view.panels]
        for one, panel in zip(drawn, view.panels, strict=True):
            query, own = one["targets"][0]["rawSql"], for_grafana(panel.sql)
            # A stat's warning also names the variables that it ignores.
            assert query == own or (panel.kind == "stat" and query.endswith(f"({own}) AS own"))


def test_calls_link_to_the_page():
    [board] = [one for one in dashboards(page="https://vq.example/") if one["title"] == "Calls"]
    assert board["templating"]["list"][-1]["query"] == "https://vq.example"
    overrides = board["panels"][0]["fieldConfig"]["overrides"]
    links = [p["value"] for one in overrides for p in one["properties"] if p["id"] == "links"]
    assert [link["url"] for [link] in links] == [
        "${page:raw}/?view=calls&call=${__value.raw:percentencode}",
        "${page:raw}/?view=calls&transcript=${__value.raw:percentencode}",
    ]


def test_each_dashboard_has_variables_annotations_and_links_to_the_others():
    urls = {f"/d/{board['uid']}" for board in BOARDS}
    for board in BOARDS:
        variables = board["templating"]["list"]
        assert [one["name"] for one in variables] == ["datasource", *FILTERS, "by", "page"]
        assert not any(one.get("multi") for one in variables)
        marks = board["annotations"]["list"]
        assert [one["name"] for one in marks] == ["Alerts", "New model versions", "Releases"]
        assert {link["url"] for link in board["links"]} == urls - {f"/d/{board['uid']}"}
        assert all(link["keepTime"] and link["includeVars"] for link in board["links"])


def test_panels_are_described_fill_the_grid_and_have_what_the_plugin_reads():
    for board in BOARDS:
        cells = []
        for panel in board["panels"]:
            assert "?" in panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
            [target] = panel["targets"]
            assert target["datasource"] == {"type": PLUGIN, "uid": "${datasource}"}
            assert target["pluginVersion"]
            shape = (0, "timeseries") if panel["type"] == "timeseries" else (1, "table")
            assert (target["format"], target["queryType"]) == shape
            x, y, w, h = (panel["gridPos"][key] for key in "xywh")
            cells += itertools.product(range(x, x + w), range(y, y + h))
        assert sorted(cells) == list(itertools.product(range(24), range(y + h))), board["title"]


def test_provisioning_fits_together():
    [source] = provisioning("datasources")["datasources"]
    assert source["secureJsonData"] == {"password": "$GRAFANA_CLICKHOUSE_PASSWORD"}
    assert source["jsonData"]["username"] == "grafana"
    assert {board["templating"]["list"][0]["current"]["value"] for board in BOARDS} == {
        source["uid"]
    }
    [group] = provisioning("alerting")["groups"]
    assert group["folder"] == provisioning("dashboards")["providers"][0]["folder"]
    for rule in group["rules"]:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,40}", rule["uid"])
        assert "$" not in rule["title"] + str(rule["labels"])  # these would be substituted
        query, test = rule["data"]
        assert query["datasourceUid"] == source["uid"]
        assert (test["refId"], test["model"]["expression"]) == (rule["condition"], query["refId"])
