import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.events import call
from tests.support.serving import client_for
from vqmon_engine.service import intake
from vqmon_engine.store import StoreError

GZIP = {"Content-Encoding": "gzip"}


def test_a_bad_line_blocks_nothing_and_a_retry_changes_nothing(store):
    body = f"{json.dumps(call())}\r\n\nnot json\n{json.dumps(call())}".encode()
    client = client_for(store)
    for content, headers in ((body, {}), (gzip.compress(body), GZIP)):
        answer = client.post("/v1/events", content=content, headers=headers)
        assert answer.json() == {"accepted": 2, "rejected": 1}
    assert store.value("SELECT count() FROM calls") == 2
    assert store.column("SELECT payload FROM dead_letters FINAL") == ["not json"]


def test_bodies_that_cannot_be_taken(store):
    post = client_for(store).post
    big = b" " * ((8 << 20) + 1)
    assert post("/v1/events", content=big).status_code == 413
    assert post("/v1/events", content=iter([big])).status_code == 413  # with no Content-Length
    assert post("/v1/events", content=gzip.compress(big * 4), headers=GZIP).status_code == 413
    assert post("/v1/events", content=b"x\n" * 250_001).status_code == 413
    assert post("/api/review", content=big[: 2 << 20]).status_code == 413
    assert post("/v1/events", content=gzip.compress(b"{}")[:-5], headers=GZIP).status_code == 400
    assert post("/v1/events", content=b"x", headers={"Content-Encoding": "br"}).status_code == 415
    assert store.value("SELECT count() FROM dead_letters") == 0


def test_overload_is_told_to_come_back(store, monkeypatch):
    monkeypatch.setattr(intake, "MAX_REQUESTS", 1)
    entered, go_on = threading.Event(), threading.Event()
    insert = store.backend.insert

    def slow_insert(*arguments):
        entered.set()
        go_on.wait(30)
        insert(*arguments)

    monkeypatch.setattr(store.backend, "insert", slow_insert)
    with client_for(store) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/v1/events", json=call())
        assert entered.wait(30)
        refused = client.post("/v1/events", json=call())
        go_on.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert first.result().status_code == 200
        assert client.post("/v1/events", json=call()).status_code == 200


def test_without_the_store_nothing_is_acknowledged(store, monkeypatch):
    def down(*_):
        raise StoreError("secret detail")

    client = client_for(store)
    with monkeypatch.context() as patch:
        patch.setattr(store.backend, "insert", down)
        patch.setattr(store.backend, "run", down)
        answer = client.post("/v1/events", json=call())
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
        assert "secret" not in answer.text
        assert client.get("/readyz").status_code == 503
        assert client.get("/healthz").status_code == 200
        assert "vqmon_store_up 0.0" in client.get("/metrics").text
