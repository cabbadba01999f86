"""Libraries that vqmon reads but does not depend on. Each is imported late, as it is slow to."""

import json
from importlib import import_module

import pytest

import vqmon
from tests.support.providers import ASK, CASES, Provider, chat_chunks, subset
from vqmon.middleware import WSGIMiddleware

CACHED = CASES["openai-chat-cached-and-reasoning"]["body"]
COUNTS = {"input_tokens": 2100, "cache_read_tokens": 1920, "reasoning_tokens": 320}


@pytest.fixture(params=[True, False], ids=["captured", "returned"])
def either_way(request, captured):
    vqmon.configure(sample_rate=1, capture={"clients": request.param})


def test_langchain(captured, either_way, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    model = import_module("langchain_openai").ChatOpenAI(
        model="m", api_key="x", http_client=Provider(CACHED, chat_chunks()).http()
    )
    vqmon.monitor(model.invoke)([("system", "Be brief."), ("human", "Hello?")])
    list(vqmon.monitor(model.stream)("Hello?"))
    whole, streamed = captured.calls
    assert subset(whole, **COUNTS, output_text="Seventeen.", model="o4-mini-2025-04-16")
    assert subset(whole, input_text="Hello?", system_text="Be brief.", finish_reason="stop")
    assert subset(streamed, input_tokens=20, output_tokens=3, output_text="Good morning.")


def test_litellm(captured, either_way, monkeypatch):
    for fetched_at_import in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
        monkeypatch.setenv(f"LITELLM_LOCAL_{fetched_at_import}", "True")
    completion = vqmon.monitor(import_module("litellm").completion)
    request = {"model": "openai/m", "messages": ASK, "api_key": "x"}
    request["client"] = Provider(CACHED, chat_chunks()).openai()
    completion(**request)
    list(completion(**request, stream=True, stream_options={"include_usage": True}))
    whole, streamed = captured.calls
    assert subset(whole, **COUNTS, output_text="Seventeen.", input_text="Hello?")
    assert subset(streamed, input_tokens=20, output_tokens=3, output_text="Good morning.")


def test_ollama(captured):
    response = import_module("ollama").ChatResponse
    vqmon.monitor(lambda: response(**CASES["ollama-thinking-body"]["body"]))()
    events = CASES["ollama-stream-final-counts"]["events"]
    list(vqmon.monitor(lambda: (response(**event) for event in events))())
    whole, streamed = captured.calls
    assert subset(whole, provider="ollama", input_tokens=18, output_tokens=33, output_text="Six.")
    assert subset(streamed, input_tokens=27, output_text="Salt water", finish_reason="length")


def test_a_streaming_flask_route(captured):
    flask = import_module("flask")
    app, client = flask.Flask(__name__), Provider(chat_chunks()).openai()
    app.wsgi_app = WSGIMiddleware(app.wsgi_app)

    @app.get("/")
    @vqmon.monitor
    def route():
        def lines():
            for chunk in client.chat.completions.create(model="m", messages=ASK, stream=True):
                yield json.dumps(chunk.id) + "\n"

        return flask.Response(lines())

    response = app.test_client().get("/", headers={"X-Vqmon-User": "ada"})
    assert len(response.text.split()) == 6
    (call,) = captured.calls
    assert subset(call, id=response.headers["X-Vqmon-Call-Id"], user="ada", input_tokens=20)
