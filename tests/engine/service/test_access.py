import json
import time

import pytest

from tests.support.events import call
from tests.support.serving import client_for
from vqmon.errors import SettingsError
from vqmon_engine.settings import load_settings

EVENT = json.dumps(call())
TOKENS = {"token": "full-token", "write_token": "write-token"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_loopback_is_open_to_its_own_names_only(store):
    client = client_for(store)
    for host in ("localhost:8765", "127.0.0.1:8765", "[::1]:8765", "LOCALHOST"):
        assert client.get("/page/pulse", headers={"Host": host}).status_code == 200
    for host in ("shop.example", "localhost.shop.example", "shop.example@localhost", "", "[x"):
        assert client.get("/page/pulse", headers={"Host": host}).status_code == 400
    assert client.get("/healthz", headers={"Host": "pod.example"}).text == "ok"
    assert client.post("/v1/events", content=EVENT).json() == {"accepted": 1, "rejected": 0}


def test_sql_needs_the_token_even_on_loopback(store, home):
    client = client_for(store)
    token = (home / "token").read_text()
    assert (home / "token").stat().st_mode & 0o777 == 0o600
    assert client.post("/v1/query", content="SELECT 1").status_code == 401
    assert client.post("/v1/query", content="SELECT 1", headers=bearer("")).status_code == 401
    # The token outlives a restart.
    query = client_for(store).post
    assert query("/v1/query", content="SELECT 1 AS n", headers=bearer(token)).json() == {"n": 1}
    for sql in ("DROP TABLE raw_calls", "SELEC 1", "SELECT nope", "SELECT * FROM numbers(100001)"):
        assert query("/v1/query", content=sql, headers=bearer(token)).status_code == 400


@pytest.mark.parametrize(
    ("host", "serve"),
    [
        ("0.0.0.0", {}),
        ("127.0.0.1", {"allowed_hosts": "vq.example"}),
        ("127.0.0.1", {"public_url": "https://vq.example"}),
        ("127.0.0.1", {"token": "given"}),
    ],
)
def test_anything_but_plain_loopback_needs_the_token(store, home, host, serve):
    client = client_for(store, host, serve=serve)
    token = serve.get("token") or (home / "token").read_text()
    for path in ("/", "/metrics", "/page/pulse", "/api/review"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers=bearer("wrong")).status_code == 401
        assert client.get(path, headers=bearer(token)).status_code == 200
    assert client.post("/v1/events", content=EVENT).status_code == 401
    assert client.get("/readyz").status_code == 200


def test_allowed_hosts_narrow_a_public_address(store):
    client = client_for(store, "0.0.0.0", serve={**TOKENS, "allowed_hosts": ["vq.example"]})
    for host, status in (("vq.example:443", 200), ("other.example", 400)):
        assert client.get("/", headers={"Host": host, **bearer("full-token")}).status_code == status


def test_the_write_token_can_only_write(store):
    client = client_for(store, "0.0.0.0", serve=TOKENS)
    headers = bearer("write-token")
    assert client.post("/v1/events", content=EVENT, headers=headers).status_code == 200
    assert client.post("/v1/traces", json={}, headers=headers).status_code == 200
    for path in ("/", "/metrics", "/api/review"):
        assert client.get(path, headers=headers).status_code == 403
    assert client.post("/v1/query", content="SELECT 1", headers=headers).status_code == 403
    assert client.post("/login", content="token=write-token").status_code == 401


def test_a_session_reads_but_neither_queries_nor_lasts(store, monkeypatch):
    client = client_for(store, "0.0.0.0", serve=TOKENS)
    assert client.get("/?a=1", headers={"Accept": "text/html"}).headers["location"] == "login?a=1"
    answer = client.post("/login?a=1", content="token=full-token")
    assert answer.headers["location"] == "./?a=1"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert "full-token" not in answer.headers["set-cookie"]
    assert client.get("/page/pulse").status_code == 200
    assert client.post("/v1/query", content="SELECT 1").status_code == 401

    changed = client_for(store, "0.0.0.0", serve={"token": "another"})
    changed.cookies = client.cookies
    assert changed.get("/page/pulse").status_code == 401
    cookie = {"Cookie": f"vqmon_session={client.cookies['vqmon_session']}"}
    later = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert client.get("/page/pulse", headers=cookie).status_code == 401


def test_signing_out_voids_one_cookie_on_every_engine_and_after_a_restart(store):
    def logged_in():
        client = client_for(store, "0.0.0.0", serve=TOKENS)
        client.post("/login", content="token=full-token")
        return client, {"Cookie": f"vqmon_session={client.cookies['vqmon_session']}"}

    (client, cookie), (_, colleagues) = logged_in(), logged_in()
    assert client.get("/api/login").json() == {"logged_in": True}
    assert client.post("/logout", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert client.post("/logout").status_code == 204
    assert "vqmon_session" not in client.cookies
    for server in (client, client_for(store, "0.0.0.0", serve=TOKENS)):
        assert server.get("/page/pulse", headers=cookie).status_code == 401
        assert "Your login has ended" in server.get("/login", headers=cookie).text
        assert server.get("/page/pulse", headers=colleagues).status_code == 200
    assert client.post("/logout", headers={"Cookie": "vqmon_session=1.x"}).status_code == 204
    [stored] = store.column("SELECT id FROM ended_logins")
    assert stored not in cookie["Cookie"]
    assert client_for(store).get("/api/login").json() == {"logged_in": False}


def test_other_sites_cannot_write(store):
    client = client_for(store)
    for headers in (
        {"Origin": "https://shop.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.post("/v1/events", content=EVENT, headers=headers).status_code == 403
        assert client.post("/api/incidents/x", json={}, headers=headers).status_code == 403
    assert store.value("SELECT count() FROM raw_calls") == 0
    own = {"Origin": "http://localhost:8765"}
    assert client.post("/v1/events", content=EVENT, headers=own).status_code == 200


def test_the_two_tokens_must_differ():
    with pytest.raises(SettingsError, match="must differ"):
        load_settings({"serve": {"token": "same", "write_token": "same"}})
