"""Runs every query of the committed Grafana files, and checks the shape that Grafana needs."""

import json
import math
import re

import yaml

from tests.support.grafana import expand
from tests.support.services import ROOT

FILTERS = ("app", "model", "variant", "environment", "release", "tag")
ALL = dict.fromkeys(FILTERS, "all") | {"by": b"app".hex()}
_KINDS = {
    "time": r"DateTime(64)?(\(.*\))?",
    "number": r"U?Int\d+|Float\d+",
    "string": r"String",
}


def boards():
    return [json.loads(path.read_text()) for path in sorted(ROOT.glob("dashboards/grafana/*"))]


def alert_rules():
    path = ROOT / "deploy/grafana/provisioning/alerting/vqmon.yaml"
    return {rule["uid"]: rule for rule in yaml.safe_load(path.read_text())["groups"][0]["rules"]}


def run(store, sql, start, end, variables=()):
    """As a read-only user. Gives each column's kind, and the rows."""
    sql = expand(sql, start, end, variables)
    # Plain JSON would hide NaN and infinity as null.
    result = json.loads(store.backend.run(f"{sql} FORMAT JSONStrings", True))
    kinds = {}
    for column in result["meta"]:
        bare = re.sub(
            r"^(LowCardinality\()?(Nullable\()?(.*?)(?(2)\))(?(1)\))$", r"\3", column["type"]
        )
        [kinds[column["name"]]] = [kind for kind in _KINDS if re.fullmatch(_KINDS[kind], bare)]
    for row in result["data"]:
        for name, cell in row.items():
            if cell in (None, "ᴺᵁᴸᴸ"):
                row[name] = None
            elif kinds[name] == "number":
                row[name] = float(cell)
                assert math.isfinite(row[name]), row
        assert not any(re.search(r"\b(nan|inf)\b", str(row.get(n))) for n in ("note", "warning")), (
            row
        )
    return kinds, result["data"]


def check_panels(store, start, end, variables=ALL):
    """Returns the rows by panel title."""
    results, found = {}, {}
    for panel in (panel for board in boards() for panel in board["panels"]):
        sql = panel["targets"][0]["rawSql"]
        try:
            if sql not in results:
                results[sql] = run(store, sql, start, end, variables)
            _check_panel(panel, *results[sql])
        except Exception as error:
            error.add_note(f"in the panel {panel['title']!r}")
            raise
        found[panel["title"]] = results[sql][1]
    return found


def _check_panel(panel, kinds, rows):
    overrides = {one["matcher"]["options"]: one for one in panel["fieldConfig"]["overrides"]}
    assert overrides.keys() <= kinds.keys()
    if panel["type"] == "timeseries":
        assert [name for name in kinds if kinds[name] == "time"] == ["time"] == list(kinds)[:1]
        assert {name for name in kinds if kinds[name] == "string"} <= {"series"}
        assert "number" in kinds.values()
        times = [row["time"] for row in rows]
        assert times == sorted(times)
        assert len({(row["time"], row.get("series")) for row in rows}) == len(rows)
    elif panel["type"] == "stat":
        assert list(kinds) == ["value", "note", "warning"]
        assert len(rows) == 1
        assert None not in (rows[0]["note"], rows[0]["warning"])
    elif panel["type"] == "bargauge":
        assert kinds | {"note": "string"} == {
            "label": "string",
            "value": "number",
            "note": "string",
        }
    else:
        for name, kind in kinds.items():
            own = [
                one["value"]
                for one in overrides.get(name, {}).get("properties", [])
                if one["id"] == "unit"
            ]
            unit = own[0] if own else panel["fieldConfig"]["defaults"]["unit"]
            assert kind == {"string": "string", "dateTimeAsIso": "time"}.get(unit, "number"), name


def check_surroundings(store, start, end, variables=ALL):
    """Returns the rows of each variable, annotation and alert rule."""
    shared = {json.dumps([board["templating"], board["annotations"]]) for board in boards()}
    [(templating, annotations)] = map(json.loads, shared)
    found = {}
    for variable in (one for one in templating["list"] if one["type"] == "query"):
        assert variable.get("allValue") == ("all" if variable["name"] in FILTERS else None)
        kinds, found[variable["name"]] = run(
            store, variable["query"]["rawSql"], start, end, variables
        )
        assert list(kinds.values()) == ["string", "string"]
    for marks in annotations["list"]:
        kinds, found[marks["name"]] = run(store, marks["target"]["rawSql"], start, end, variables)
        assert kinds == {"time": "time", "text": "string", "tags": "string"}
    for uid, rule in alert_rules().items():
        query = rule["data"][0]
        since = end - query["relativeTimeRange"]["from"]
        kinds, rows = run(store, query["model"]["rawSql"], since, end)
        assert [kind for kind in kinds.values() if kind != "string"] == ["number"]
        assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= kinds.keys()
        [limit] = rule["data"][1]["model"]["conditions"][0]["evaluator"]["params"]
        found[uid] = [row for row in rows if row["value"] > limit]
    return found
