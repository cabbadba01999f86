"""Apps that reach a provider with no more than an HTTP or WebSocket client."""

import json
import urllib.request
from importlib import import_module as load

from tests.support.ledger.apps import (
    CHAT,
    STREAM,
    URLS,
    app,
)


def _chat_url():
    return f"{URLS['openai']}/v1/chat/completions"


def _add_httpx(name):
    def streaming():
        with load(name).stream("POST", _chat_url(), json=CHAT | STREAM) as response:
            yield from response.iter_lines()

    async def awaiting():
        client = load(name).AsyncClient()
        async with client, client.stream("POST", _chat_url(), json=CHAT | STREAM) as response:
            return [line async for line in response.aiter_lines()]

    app(name, "plain HTTP", lambda: load(name).post(_chat_url(), json=CHAT).json())
    app(name, "plain HTTP +stream", streaming)
    app(name, "plain HTTP +async stream", awaiting)


_add_httpx("httpx")
_add_httpx("httpx2")
app("requests", "plain HTTP", lambda: load("requests").post(_chat_url(), json=CHAT).json())
app(
    "requests",
    "plain HTTP +stream",
    lambda: load("requests").post(_chat_url(), json=CHAT | STREAM, stream=True).iter_lines(),
)
app(
    "urllib",
    "plain HTTP",
    lambda: urllib.request.urlopen(_chat_url(), json.dumps(CHAT).encode()).read(),
)
app(
    "urllib",
    "plain HTTP +stream",
    lambda: list(urllib.request.urlopen(_chat_url(), json.dumps(CHAT | STREAM).encode())),
)


@app("aiohttp", "plain HTTP")
async def _():
    async with load("aiohttp").ClientSession(URLS["openai"]) as session:
        return await (await session.post("/v1/chat/completions", json=CHAT)).json()


@app("aiohttp", "plain HTTP +stream")
async def _():
    session = load("aiohttp").ClientSession()
    async with session, session.post(_chat_url(), json=CHAT | STREAM) as response:
        return [line async for line in response.content]


@app("aiohttp", "Realtime")
async def _():
    session = load("aiohttp").ClientSession()
    async with session, session.ws_connect(f"{URLS['realtime']}/v1/realtime") as socket:
        await socket.send_json({"type": "response.create"})
        while (await socket.receive_json())["type"] != "response.done":
            pass


@app("websockets", "Realtime")
def _():
    address = URLS["realtime"].replace("http", "ws") + "/v1/realtime"
    with load("websockets.sync.client").connect(address) as socket:
        socket.send(json.dumps({"type": "response.create"}))
        next(message for message in socket if "response.done" in message)
