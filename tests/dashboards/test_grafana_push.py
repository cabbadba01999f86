import copy

import pytest

from tests.support.grafana import PLUGIN, TOKEN, FakeGrafana
from tests.support.services import free_port
from vqmon.errors import VqmonError
from vqmon_dashboards.grafana.push import push

CLICKHOUSE = "clickhouses://reader:p%40ss@db.invalid/figures"


@pytest.fixture
def grafana():
    with FakeGrafana() as server:
        yield server


def run(url, token=TOKEN, **options):
    defaults = {"clickhouse": CLICKHOUSE, "source_uid": None, "with_rules": True}
    return push(url, token, report=lambda line: None, **defaults | options)


def test_the_command_installs_everything_under_a_sub_path(cli, monkeypatch):
    monkeypatch.setenv("GRAFANA_TOKEN", TOKEN)
    with FakeGrafana("/grafana") as grafana:
        result = cli("grafana", "push", "--url", grafana.url, "--clickhouse", CLICKHOUSE)
    assert f"{grafana.url}/d/vqmon-overview" in result.stdout
    assert "p@ss" not in result.stdout + result.stderr
    counts = {kind: len(kept) for kind, kept in grafana.kept.items()}
    assert counts == {"folders": 1, "datasources": 1, "dashboards": 9, "alert-rules": 6}
    source = grafana.kept["datasources"]["vqmon-clickhouse"]
    assert source["secureJsonData"] == {"password": "p@ss"}
    assert source["jsonData"] == {
        "host": "db.invalid", "port": 8443, "protocol": "http", "secure": True,
        "username": "reader", "defaultDatabase": "figures",
    }  # fmt: skip


def test_pushing_again_changes_nothing_and_keeps_a_paused_rule(grafana):
    run(grafana.url)
    grafana.kept["alert-rules"]["vqmon-events-dropped"]["isPaused"] = True
    before = copy.deepcopy(grafana.kept)
    assert run(grafana.url) is None
    assert run(grafana.url, clickhouse=None) is None
    assert grafana.kept == before


def test_an_existing_data_source_is_used_by_dashboards_and_rules(grafana):
    grafana.kept["datasources"]["mine"] = {"uid": "mine", "type": PLUGIN}
    run(grafana.url, clickhouse=None, source_uid="mine")
    assert list(grafana.kept["datasources"]) == ["mine"]
    assert "vqmon-clickhouse" not in str(grafana.kept)
    for board in grafana.kept["dashboards"].values():
        assert board["templating"]["list"][0]["current"]["value"] == "mine"


def test_rules_can_be_left_out(grafana):
    run(grafana.url, with_rules=False)
    assert grafana.kept["dashboards"]
    assert not grafana.kept["alert-rules"]


@pytest.mark.parametrize(
    ("route", "answer", "words"),
    [
        (("GET", "/plugins"), (404, {"message": "Plugin not found"}), "plugins install grafana-cl"),
        (("POST", "/datasources"), (403, {"message": "Forbidden"}), "data source .403.*Admin"),
        (("POST", "/datasources"), (409, {"message": "name exists"}), "rename or remove"),
        (("POST", "/folders"), (403, {"message": "Access denied"}), "folder .403.*Editor role"),
        (
            ("POST", "/dashboards"),
            (400, {"message": "Cannot save provisioned dashboard"}),
            "'Overview'.*provisioned from a file",
        ),
        (("POST", "/dashboards"), (200, "<html>Sign in</html>"), "login proxy"),
        (("POST", "/v1"), (500, {"message": "database is locked"}), "--no-rules.*is locked"),
        (("GET", "/health"), (200, "<html>Sign in</html>"), "did not answer as Grafana"),
    ],
)
def test_a_refusal_is_explained(grafana, route, answer, words):
    grafana.refusals[route] = answer
    with pytest.raises(VqmonError, match=words):
        run(grafana.url)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"token": "wrong"}, "401.*GRAFANA_TOKEN"),
        ({"token": None}, "401.*GRAFANA_TOKEN"),
        ({"token": "two\nlines"}, "characters"),
        ({"clickhouse": None}, "--datasource UID"),
        ({"clickhouse": "db:9000"}, "clickhouse://user"),
        ({"source_uid": "mine"}, "not both"),
    ],
)
def test_bad_input_installs_nothing(grafana, options, words):
    with pytest.raises(VqmonError, match=words):
        run(grafana.url, **options)
    assert not any(grafana.kept.values())


def test_a_bad_or_dead_address_is_named():
    with pytest.raises(VqmonError, match="URL reads"):
        run("grafana:3000")
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(VqmonError, match=f"could not be reached at http://{address}") as caught:
        run(f"http://admin:secret@{address}")
    assert "secret" not in str(caught.value)


def test_a_data_source_that_cannot_connect_needs_attention(grafana, cli):
    route = "GET", "/datasources/uid/vqmon-clickhouse/health"
    grafana.refusals[route] = 400, {"status": "ERROR", "message": "connection refused"}
    arguments = "--url", grafana.url, "--token", TOKEN, "--clickhouse", CLICKHOUSE
    assert "connection refused" in cli("grafana", "push", *arguments, code=1).stderr
    assert len(grafana.kept["dashboards"]) == 9


def test_a_login_in_the_url_is_sent_and_rules_stay_editable(grafana, monkeypatch):
    seen, answer = [], grafana.answer

    def noting(method, path, headers, body):
        seen.append((method, path, headers))
        return answer(method, path, {"Authorization": f"Bearer {TOKEN}"}, body)

    monkeypatch.setattr(grafana, "answer", noting)
    for _ in range(2):
        run(grafana.url.replace("//", "//admin:p%40ss@"), token=None)
    assert {headers["Authorization"] for *_, headers in seen} == {"Basic YWRtaW46cEBzcw=="}
    saved = {(m, h["X-Disable-Provenance"]) for m, path, h in seen if "alert-rules" in path}
    assert saved == {("GET", None), ("POST", "true"), ("PUT", "true")}


def test_a_private_authority_reaches_the_data_source(grafana, tmp_path):
    file = tmp_path / "ca.pem"
    with pytest.raises(VqmonError, match="cannot use ca_cert"):
        run(grafana.url, clickhouse=f"{CLICKHOUSE}?ca_cert={file}")
    file.write_text("-----BEGIN CERTIFICATE-----")
    run(grafana.url, clickhouse=f"{CLICKHOUSE}?ca_cert={file}")
    source = grafana.kept["datasources"]["vqmon-clickhouse"]
    assert source["jsonData"]["tlsAuthWithCACert"] is True
    assert source["secureJsonData"] == {"password": "p@ss", "tlsCACert": file.read_text()}
