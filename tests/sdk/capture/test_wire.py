"""Each HTTP library, with replies that are whole, cut short, unreadable or nobody's model's."""

import asyncio
import gzip
import itertools
import json
import pickle
import urllib.error
import urllib.request

import aiohttp
import httpx
import httpx2
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import vqmon
from tests.support.ledger.provider import aws_event
from tests.support.providers import ASK, Provider, chat_chunks, chat_reply, subset
from vqmon._clients.wire import asking, framing

CHAT = {"model": "gpt-4o", "messages": ASK, "temperature": 0.5}
PATH = "/v1/chat/completions"
SSE = "text/event-stream"
START = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
VECTORS = {"object": "list", "model": "e", "data": [], "usage": {"prompt_tokens": 5}}


def sse(*events):
    return b"".join(b"data: %s\r\n\r\n" % json.dumps(event).encode() for event in events)


def with_httpx(module):
    def post(url, body, first_only=False):
        with module.stream("POST", url, json=body) as response:
            return next(response.iter_bytes()) if first_only else response.read()

    async def apost(url, body, first_only=False):
        async with module.AsyncClient() as client, client.stream("POST", url, json=body) as reply:
            return await (anext(reply.aiter_bytes()) if first_only else reply.aread())

    return post, lambda *arguments, **options: asyncio.run(apost(*arguments, **options))


def with_requests(url, body, first_only=False):
    with requests.post(url, json=body, stream=True) as response:
        return next(response.iter_content(None)) if first_only else response.content


def with_urllib(url, body, first_only=False):
    try:
        with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
            return response.read1() if first_only else response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.read()


def with_aiohttp(url, body, first_only=False):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            return await (response.content.readany() if first_only else response.read())

    return asyncio.run(post())


POSTS = {
    **dict(zip(("httpx", "async httpx"), with_httpx(httpx), strict=True)),
    **dict(zip(("httpx2", "async httpx2"), with_httpx(httpx2), strict=True)),
    "requests": with_requests,
    "urllib": with_urllib,
    "aiohttp": with_aiohttp,
}


@pytest.fixture(params=POSTS)
def post(request, captured):
    return vqmon.monitor(POSTS[request.param])


def test_a_reply_is_read_and_no_secret_is_kept(captured, provider, post):
    provider.answer(chat_reply(), set_cookie="secret-cookie")
    assert json.loads(post(f"{provider.url}{PATH}?key=secret-key", CHAT)) == chat_reply()
    (call,) = captured.calls
    assert subset(call, kind="llm", input_tokens=14, output_tokens=3, status="ok", usage_gap=None)
    assert subset(call, input_text="Hello?", output_text="Lisbon.", params={"temperature": 0.5})
    assert subset(call, endpoint=provider.host, request_model="gpt-4o")
    assert "secret" not in json.dumps(call)
    assert json.loads(provider.bodies[0]) == CHAT


def test_a_stream_is_not_held_back_and_leaving_it_is_a_gap(captured, provider, post):
    provider.answer(sse(START), provider.gate, kind=SSE)
    assert post(f"{provider.url}/v1/messages", CHAT, first_only=True) == sse(START)
    (call,) = captured.calls
    assert subset(call, status="abandoned", input_tokens=9, streamed=True)
    assert call["usage_gap"] == "left before its final usage"


def test_a_stream_that_breaks_raises_as_before(captured, provider, post):
    provider.answer(sse(START), None, kind=SSE)
    with pytest.raises(Exception, match=r"(?i)incomplete|prematurely|not completed") as raised:
        post(f"{provider.url}/v1/messages", CHAT)
    assert subset(captured.calls[0], status="error", error_type=raised.type.__name__)
    assert subset(captured.calls[0], input_tokens=9, usage_gap="left before its final usage")


@pytest.mark.parametrize(
    ("answer", "options", "expected"),
    [
        (b"<html>", {}, {"status": "ok", "usage_gap": "unreadable reply"}),
        (b"slow down", {"status": 429}, {"error_type": "HTTP 429", "usage_gap": None}),
        (sse(*chat_chunks(tokens=None)), {"kind": SSE}, {"usage_gap": "stream without usage"}),
    ],
    ids=["html", "refused", "no usage"],
)
def test_a_reply_without_usage_says_why(captured, provider, post, answer, options, expected):
    provider.answer(answer, **options)
    assert post(provider.url + PATH, CHAT) == answer
    assert subset(captured.calls[0], kind="llm", input_tokens=None, **expected)


@pytest.mark.parametrize(
    ("path", "body", "looks_at_request"),
    [
        ("/orders", CHAT, False),
        ("/v1/messages/count_tokens", CHAT, False),
        ("/api/chat", {"room": 1, "message": "Hi"}, True),
        ("/v1/messages", {"to": "+1", "text": "Hi"}, True),
    ],
)
def test_other_traffic_is_not_read(
    captured, provider, post, monkeypatch, path, body, looks_at_request
):
    parsed = []
    monkeypatch.setattr(asking, "parse", lambda data: parsed.append(data) or json.loads(data))
    monkeypatch.setattr(framing.Whole, "hold", lambda _, data: pytest.fail("a reply was held"))
    provider.answer(chat_reply())
    assert json.loads(post(provider.url + path, body)) == chat_reply()
    assert subset(captured.calls[0], kind="function", input_tokens=None)
    assert looks_at_request or not parsed


@pytest.mark.parametrize("name", ["httpx", "async httpx2", "requests", "aiohttp"])
def test_a_compressed_reply(captured, provider, name):
    provider.answer(gzip.compress(json.dumps(chat_reply()).encode()), content_encoding="gzip")
    vqmon.monitor(POSTS[name])(provider.url + PATH, CHAT)
    assert subset(captured.calls[0], input_tokens=14, usage_gap=None)


def test_nothing_is_captured_outside_a_call_or_when_switched_off(captured, provider, post):
    for _ in range(2):
        provider.answer(chat_reply())
    post.__wrapped__(provider.url + PATH, CHAT)
    vqmon.configure(capture={"clients": False})
    post(provider.url + PATH, CHAT)
    assert [call["kind"] for call in captured.calls] == ["function"]


def test_a_response_stays_as_it_was(captured, provider):
    provider.answer(chat_reply())
    with vqmon.monitor("ask"), httpx.stream("POST", provider.url + PATH, json=CHAT) as response:
        assert type(response) is httpx.Response
        response.read()
    assert pickle.loads(pickle.dumps(response)).json() == chat_reply()


def test_a_response_that_is_never_read_is_a_gap(captured, provider):
    provider.answer(chat_reply())
    with vqmon.monitor("ask"):
        requests.post(provider.url + PATH, json=CHAT, stream=True)
    assert subset(captured.calls[0], status="abandoned", usage_gap="left before its final usage")


def test_an_unreadable_reply_is_made_up_for_by_the_app(captured, provider):
    @vqmon.monitor
    def ask(report):
        provider.answer(b"\x00")
        requests.post(provider.url + PATH, json=CHAT)
        return report()

    ask(chat_reply)
    ask(lambda: vqmon.record(input_tokens=14, output_tokens=3))
    for call in captured.calls:
        assert subset(call, kind="llm", input_tokens=14, usage_gap=None, endpoint=provider.host)


def test_too_large_a_reply_is_not_held(captured, provider, monkeypatch):
    monkeypatch.setattr(framing, "MAX_DOCUMENT_BYTES", 100)
    provider.answer(chat_reply())
    assert json.loads(vqmon.monitor(with_requests)(provider.url + PATH, CHAT)) == chat_reply()
    assert captured.calls[0]["usage_gap"] == "reply over 64 MB"


@pytest.mark.parametrize(
    ("failure", "gap"),
    [(httpx2.ReadTimeout, "an attempt timed out"), (httpx2.ConnectTimeout, None)],
)
def test_an_attempt_that_timed_out_may_have_been_billed(captured, monkeypatch, failure, gap):
    import openai

    failures = [failure("too slow")]

    def answer(request):
        if failures:
            raise failures.pop()
        return httpx2.Response(200, json=chat_reply())

    monkeypatch.setattr(openai.OpenAI, "_calculate_retry_timeout", lambda *_, **__: 0)
    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    vqmon.monitor(openai.OpenAI(api_key="x", http_client=http).chat.completions.create)(**CHAT)
    (call,) = captured.calls
    assert subset(call, status="ok", input_tokens=14, usage_gap=gap)


def ask_mock(url, reply, **request):
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=reply))
    with vqmon.monitor("ask"):
        httpx.Client(transport=transport).post(url, **request)


OPENAI, GOOGLE = "https://api.openai.com/v1", "https://generativelanguage.googleapis.com/v1beta"


@pytest.mark.parametrize(
    ("url", "request_", "reply", "expected"),
    [
        (
            "https://me:secret@shop.openai.azure.com/openai/deployments/prod/chat/completions",
            {"json": {"messages": ASK}},
            chat_reply(),
            {"request_model": "prod", "provider": "azure", "endpoint": "shop.openai.azure.com:443"},
        ),
        (
            f"{GOOGLE}/models/gemini-2.5-pro:generateContent",
            {"json": {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"topK": 4}}},
            {"usageMetadata": {"promptTokenCount": 3}},
            {"model": "gemini-2.5-pro", "input_text": "Hi", "params": {"top_k": 4}},
        ),
        (
            f"{OPENAI}/audio/transcriptions",
            {"data": {"model": "whisper-1"}, "files": {"file": b"sound"}},
            {"text": "Hi", "usage": {"type": "duration", "seconds": 4}},
            {"model": "whisper-1", "usage": {"input_audio_seconds": 4}},
        ),
        (
            "https://api.cohere.com/v2/rerank",
            {"json": {"model": "rerank-v3.5", "query": "Hi"}},
            {"results": [], "meta": {"billed_units": {"search_units": 1}}},
            {"usage": {"rerank_searches": 1}},
        ),
        (
            f"{OPENAI}/threads/runs",
            {"json": {"assistant_id": "a"}},
            {"id": "run_1"},
            {"kind": "llm", "usage_gap": "usage of an Assistants run is not read"},
        ),
        (f"{OPENAI}/next-year", {"json": CHAT}, {"id": "x"}, {"kind": "llm", "model": "gpt-4o"}),
        (
            "https://api.elevenlabs.io/v1/text-to-speech/voice1",
            {"json": {"text": "Hi"}},
            {},
            {"kind": "llm", "usage_gap": "usage of this service is not read"},
        ),
        (
            "https://api.mistral.ai/v1/conversations/conv_1",
            {"json": {"inputs": "Hi"}},
            {"object": "conversation.response", "usage": {"prompt_tokens": 6}},
            {"input_tokens": 6},
        ),
        ("https://shop.example/v1/sessions/1/events", {"json": CHAT}, {}, {"kind": "function"}),
        (f"{OPENAI}/moderations", {"json": CHAT}, {}, {"kind": "function"}),
        (f"{OPENAI}/threads/t/messages", {"json": {"content": "Hi"}}, {}, {"kind": "function"}),
        (f"{OPENAI}/conversations", {"json": {"items": []}}, {}, {"kind": "function"}),
    ],
)
def test_paths_at_the_providers(captured, url, request_, reply, expected):
    ask_mock(url, reply, **request_)
    assert subset(captured.calls[0], **expected)


def test_a_form_of_requests(captured, provider):
    provider.answer({"text": "Hi"})
    form = {"data": {"model": "whisper-1"}, "files": {"file": bytes(200_000)}}
    vqmon.monitor(requests.post)(f"{provider.url}/v1/audio/transcriptions", **form)
    assert subset(captured.calls[0], model="whisper-1", output_text="Hi")


@pytest.fixture
def bedrock(provider):
    import boto3

    keys = {"aws_access_key_id": "x", "aws_secret_access_key": "x", "region_name": "us-east-1"}
    mode = boto3.session.Config(defaults_mode="legacy")
    return boto3.client("bedrock-runtime", endpoint_url=provider.url, config=mode, **keys)


def test_bedrock_counts_in_headers_need_no_reading_of_the_body(captured, provider, bedrock):
    counts = {"x_amzn_bedrock_input_token_count": "7", "x_amzn_bedrock_output_token_count": "2"}
    provider.answer({"outputs": [{"text": "Hi"}]}, **counts)
    model = "arn:aws:bedrock:us-east-1:1:inference-profile/us.mistral.x"
    with vqmon.monitor("ask"):
        bedrock.invoke_model(modelId=model, body='{"prompt": "Hi"}')["body"].close()
    assert subset(captured.calls[0], input_tokens=7, output_tokens=2, model=model, usage_gap=None)


def test_an_error_in_a_bedrock_stream(captured, provider, bedrock):
    failure = aws_event("throttlingException", {"message": "secret"}, ":exception-type")
    provider.answer(failure, kind="application/vnd.amazon.eventstream")
    with vqmon.monitor("ask"), pytest.raises(Exception, match="throttlingException"):
        list(bedrock.converse_stream(modelId="m", messages=[])["stream"])
    assert subset(captured.calls[0], status="error", error_type="throttlingException")


@given(st.lists(st.integers(0, 900), max_size=8))
def test_events_are_the_same_wherever_the_bytes_are_cut(cuts):
    events = chat_chunks(("é", "€"))
    deltas = [{"delta": {"text": "é"}}] * 6
    for reader, data, expected in (
        (framing.Lines(), sse(*events), events),
        (
            framing.AwsEvents(),
            b"".join(aws_event("d", delta) for delta in deltas),
            [{"d": delta} for delta in deltas],
        ),
    ):
        edges = [0, *sorted(cuts), None]
        pieces = (data[start:end] for start, end in itertools.pairwise(edges))
        assert [event for piece in pieces for event in reader.add(piece)] == expected


@pytest.mark.parametrize(
    ("kind", "result", "then_chats", "gap"),
    [
        (None, "We open at nine.", False, "text after only an embedding"),
        (None, "We open at nine.", True, None),
        (None, [0.5], False, None),
        ("retrieval", "A document.", False, None),
    ],
)
def test_text_after_only_an_embedding(captured, kind, result, then_chats, gap):
    client = Provider(VECTORS, chat_reply()).openai()

    @vqmon.monitor(kind=kind)
    def answer():
        client.embeddings.create(model="e", input="Hi", encoding_format="float")
        if then_chats:
            client.chat.completions.create(**CHAT)
        return result

    answer()
    assert captured.calls[0].get("usage_gap") == gap


def test_a_reply_from_the_apps_own_cache_is_free(captured):
    client, cache = Provider(chat_reply()).openai(), {}

    @vqmon.monitor
    def answer():
        if not cache:
            cache["reply"] = client.chat.completions.create(**CHAT)
        return cache["reply"]

    answer()
    answer()
    asked, cached = captured.calls
    assert subset(asked, input_tokens=14, cost_usd=None)
    assert subset(cached, input_tokens=0, output_tokens=0, cost_usd=0, output_text="Lisbon.")


def test_two_replies_that_call_the_same_tool_are_two(captured):
    calls = [{"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}]

    @vqmon.monitor
    def ask():
        vqmon.record(chat_reply(None, tool_calls=calls))
        return chat_reply(None, tokens=(30, 4), id="chatcmpl-2", tool_calls=calls)

    ask()
    assert sum(call.get("input_tokens", 0) for call in captured.calls) == 14 + 30


@pytest.mark.parametrize(
    ("listed", "url", "is_listed"),
    [
        ("[::1]:8000", "http://[::1]:8000", True),
        ("[::1]", "https://[::1]", True),
        ("localhost:80", "http://localhost", True),
        ("localhost:80", "http://localhost:80", True),
        ("localhost:443", "http://localhost", False),
    ],
)
def test_a_listed_host_is_known_by_its_scheme_and_port(captured, listed, url, is_listed):
    vqmon.configure(endpoints={listed: {"provider": "own"}})
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json={}))
    with httpx.Client(transport=transport) as client:
        vqmon.monitor(lambda: client.post(f"{url}/v1/novel", json=CHAT).status_code)()
    assert [row.get("provider") for row in captured.calls] == ["own" if is_listed else None]
