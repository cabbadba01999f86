"""The providers' real clients, over transports that answer from memory."""

import asyncio
import json

import httpx2

from tests.support.services import ROOT

_LINES = (ROOT / "tests/sdk/readers/usage_cases.jsonl").read_text().splitlines()
CASES = {case["id"]: case for case in map(json.loads, _LINES)}
ASK = [{"role": "user", "content": "Hello?"}]


def chat_reply(text="Lisbon.", tokens=(14, 3), model="gpt-4o-2024-08-06", id="chatcmpl-1", **more):
    message = {"role": "assistant", "content": text, **more}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return {
        "id": id,
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {**usage, "total_tokens": sum(tokens)},
    }


def chat_chunks(words=("Good ", "morning", "."), tokens=(20, 3), id="chatcmpl-2"):
    head = {"id": id, "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o-mini"}
    choices = [
        {"delta": {"role": "assistant", "content": ""}},
        *({"delta": {"content": word}} for word in words),
        {"delta": {}, "finish_reason": "stop"},
    ]
    chunks = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
    if tokens:
        chunks.append({**head, "choices": [], "usage": chat_reply(tokens=tokens)["usage"]})
    return chunks


class _Events(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """An exception among the events is raised in its turn, and "hang" waits for ever."""

    def __init__(self, events):
        self.events = events
        self.is_closed = False

    def _encode(self, event):
        if isinstance(event, Exception):
            raise event
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def __iter__(self):
        return map(self._encode, self.events)

    async def __aiter__(self):
        for event in self.events:
            await asyncio.sleep(3600 if event == "hang" else 0)
            yield self._encode(event)

    def close(self):
        self.is_closed = True

    async def aclose(self):
        await asyncio.sleep(0)
        self.is_closed = True


class Provider:
    """Gives its answers in turn, and the last one again: a body, a list of events, or a status."""

    def __init__(self, *answers):
        self.answers = list(answers) or [chat_reply()]
        self.bodies = []
        self.streams = []

    def _answer(self, request):
        self.bodies.append(json.loads(request.content or "{}"))
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, int):
            error = {"error": {"message": "secret detail"}}
            return httpx2.Response(answer, json=error, headers={"retry-after-ms": "1"})
        if isinstance(answer, list):
            self.streams.append(_Events(answer))
            headers = {"content-type": "text/event-stream"}
            return httpx2.Response(200, stream=self.streams[-1], headers=headers)
        headers = {"content-type": "application/json"}
        return httpx2.Response(200, content=json.dumps(answer), headers=headers)

    def http(self, is_async=False):
        client = httpx2.AsyncClient if is_async else httpx2.Client
        return client(transport=httpx2.MockTransport(self._answer))

    def openai(self, is_async=False, **options):
        import openai

        options = {
            "api_key": "x",
            "max_retries": 0,
            "base_url": "https://api.openai.com/v1",
        } | options
        client = openai.AsyncOpenAI if is_async else openai.OpenAI
        return client(http_client=self.http(is_async), **options)

    def anthropic(self, is_async=False):
        import anthropic

        client = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        options = {"api_key": "x", "max_retries": 0, "base_url": "https://api.anthropic.com"}
        return client(http_client=self.http(is_async), **options)

    def gemini(self):
        from google import genai

        options = {"httpx_client": self.http(), "httpx_async_client": self.http(True)}
        return genai.Client(api_key="x", vertexai=False, http_options=options)


def subset(event, **expected):
    """For `assert subset(event, status="ok")`. None stands for a field that is absent."""
    assert {name: event.get(name) for name in expected} == expected
    return True
