import json
from wsgiref.validate import validator

import flask
import flask_cors
import httpx2
import pytest
from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import vqmon
from tests.support.providers import ASK, Provider, chat_chunks, subset
from vqmon._calls.frames import OUTSIDE, here
from vqmon.middleware import ASGIMiddleware, WSGIMiddleware

HEADER = "x-vqmon-call-id"
CALL_ID = "0123456789abcdef" * 2
answer = vqmon.monitor(lambda: "Hi", name="answer")


def late_answer():
    yield answer().encode()


def asgi(**options):
    app = FastAPI()
    app.add_middleware(ASGIMiddleware, **options)
    app.get("/answer")(lambda: answer())
    app.get("/late")(lambda: StreamingResponse(late_answer()))
    app.get("/health")(lambda: "fine")
    return TestClient(app)


def wsgi(**options):
    def app(environ, start_response):
        path, headers = environ["PATH_INFO"], [("Content-Type", "text/plain")]
        if path == "/late":
            start_response("200 OK", headers)
            return late_answer()
        body = (answer() if path == "/answer" else "fine").encode()
        status = "200 OK" if path in ("/answer", "/health") else "404 Not Found"
        start_response(status, [*headers, ("Content-Length", str(len(body)))])
        return [body]

    transport = httpx2.WSGITransport(validator(WSGIMiddleware(app, **options)))
    return httpx2.Client(transport=transport, base_url="http://127.0.0.1")


both = pytest.mark.parametrize("serve", [asgi, wsgi])


@both
@pytest.mark.parametrize("path", ["/answer", "/late"])
def test_the_request_labels_the_call_and_the_response_names_it(captured, serve, path):
    client = serve()
    headers = {"X-Vqmon-User": "zoë".encode(), "X-Vqmon-Conversation": "c"}
    first, second = client.get(path, headers=headers), client.get(path)
    assert subset(captured.calls[0], id=first.headers[HEADER], user="zoë", conversation="c")
    assert subset(captured.calls[1], id=second.headers[HEADER], user=None)
    assert HEADER not in client.get("/health").headers
    assert here.get() is OUTSIDE


@both
def test_the_apps_own_labels(captured, warnings_logged, serve):
    serve(context=lambda request: {"user": "ada"}).get("/answer", headers={"X-Vqmon-User": "eve"})
    assert serve(context=lambda request: request["missing"]).get("/answer").status_code == 200
    assert [call.get("user") for call in captured.calls] == ["ada", None]
    assert "failed with KeyError" in warnings_logged()


@both
def test_a_rating(captured, serve):
    rating = {"call_id": CALL_ID, "score": 0.5}
    assert serve().post("/vqmon/feedback", json=rating).status_code == 204
    assert serve(feedback_path=None).post("/vqmon/feedback", json=rating).status_code == 404
    (event,) = captured.feedback
    assert subset(event, **rating, name="browser", value_usd=None)


@both
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"call_id": CALL_ID, "score": 1, "value_usd": 1e6}, 400),
        ({"call_id": CALL_ID, "score": 1, "name": "purchase"}, 400),
        ({"score": 1}, 400),
        ({"call_id": CALL_ID}, 400),
        ({"call_id": CALL_ID, "comment": ["x"]}, 400),
        ({"conversation": "c" * 300, "score": 1}, 400),
        ({"call_id": CALL_ID, "score": 2}, 400),
        ({"call_id": CALL_ID, "score": float("nan")}, 400),
        ({"call_id": "order-1", "score": 1}, 400),
        ([], 400),
        (b"\xff{", 400),
        (b"[" * 4000, 400),
        (b" " * 70_000, 413),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_the_route_takes_nothing_but_a_rating(captured, serve, body, status):
    content = body if isinstance(body, bytes) else json.dumps(body)
    headers = {"Content-Type": "application/json"}
    response = serve().post("/vqmon/feedback", content=content, headers=headers)
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert captured.events == []


@both
def test_the_route_takes_only_posts_of_json_or_forms(serve):
    assert serve().get("/vqmon/feedback").status_code == 405
    xml = {"Content-Type": "text/xml"}
    assert serve().post("/vqmon/feedback", content="<a/>", headers=xml).status_code == 415


@both
def test_a_comment_on_a_conversation_is_redacted(captured, serve):
    rating = {"conversation": 17, "comment": "Write to jo.miller@acme-corp.io", "score": None}
    assert serve().post("/vqmon/feedback", json=rating).status_code == 204
    (event,) = captured.feedback
    assert subset(event, conversation="17", comment="Write to [EMAIL]", score=None, call_id=None)


def test_monitored_fastapi_routes_and_dependencies(captured):
    app, client = FastAPI(), Provider(chat_chunks()).openai(is_async=True)

    @vqmon.monitor(kind="tool")
    def database():
        yield "open"

    @app.get("/plain/{number}")
    @vqmon.monitor
    def plain(number: int, question: str, connection: str = Depends(database)) -> list[int | str]:
        return [number, question, connection]

    @app.get("/streamed")
    @vqmon.monitor
    async def streamed():
        async def words():
            async for chunk in await client.chat.completions.create(
                model="m", messages=ASK, stream=True
            ):
                yield "".join(choice.delta.content or "" for choice in chunk.choices)

        return StreamingResponse(words())

    with TestClient(app) as browser:
        assert browser.get("/plain/1?question=Hi").json() == [1, "Hi", "open"]
        assert browser.get("/plain/one?question=Hi").status_code == 422
        assert browser.get("/streamed").text == "Good morning."
    assert subset(captured.calls[1], name="plain", input_text="Hi")
    assert subset(captured.calls[-1], name="streamed", input_tokens=20, parent_id=None, status="ok")


SHOP = "https://shop.example"


def starlette_with_cors(order):
    app = FastAPI()
    options = {"allow_origins": [SHOP], "allow_methods": ["POST"], "allow_credentials": True}
    for layer, arguments in [(ASGIMiddleware, {}), (CORSMiddleware, options)][::order]:
        app.add_middleware(layer, **arguments)
    return TestClient(app)


def flask_with_cors():
    app = flask.Flask("shop")
    flask_cors.CORS(app, origins=[SHOP], supports_credentials=True)
    app.wsgi_app = WSGIMiddleware(app.wsgi_app)
    return httpx2.Client(transport=httpx2.WSGITransport(app), base_url="http://127.0.0.1")


@pytest.mark.parametrize(
    "serve", [lambda: starlette_with_cors(1), lambda: starlette_with_cors(-1), flask_with_cors]
)
def test_a_page_on_another_origin_can_rate_on_either_side_of_cors(captured, serve):
    client, rating = serve(), {"call_id": CALL_ID, "score": 1}
    ask = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    preflight = client.options("/vqmon/feedback", headers={"Origin": SHOP, **ask})
    assert preflight.is_success
    assert "content-type" in preflight.headers["access-control-allow-headers"].lower()
    posted = client.post("/vqmon/feedback", json=rating, headers={"Origin": SHOP})
    refused = client.post("/vqmon/feedback", json={}, headers={"Origin": SHOP})
    assert (posted.status_code, refused.status_code, len(captured.feedback)) == (204, 400, 1)
    for response in (preflight, posted, refused):
        assert response.headers.get_list("access-control-allow-origin") == [SHOP]
        assert response.headers["access-control-allow-credentials"] == "true"
    other = client.options("/vqmon/feedback", headers={"Origin": "https://other.example", **ask})
    assert "access-control-allow-origin" not in other.headers


@both
def test_without_cors_no_other_origin_is_allowed(captured, serve):
    client, form = serve(), {"call_id": CALL_ID, "score": "1"}
    for origin, status in ((SHOP, 403), ("null", 403), (str(client.base_url).rstrip("/"), 204)):
        sent = client.post("/vqmon/feedback", data=form, headers={"Origin": origin})
        assert sent.status_code == status
    assert len(captured.feedback) == 1
    response = serve().options("/vqmon/feedback", headers={"Origin": SHOP})
    assert "access-control-allow-origin" not in response.headers
