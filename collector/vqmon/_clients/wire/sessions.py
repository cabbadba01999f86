"""Reads the WebSocket sessions of models. Each response in one is a request."""

import inspect
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from vqmon import _runtime
from vqmon._calls import config
from vqmon._calls.frames import Frame, here
from vqmon._calls.patches import replace
from vqmon._calls.tree import Request
from vqmon._calls.watching import RequestWatch
from vqmon._clients.capture import open_request
from vqmon._clients.wire.exchanges import origin
from vqmon._clients.wire.framing import parse
from vqmon._readers import gemini, openai, openai_media
from vqmon._readers.prompts import read_request
from vqmon._readers.reading import Reader, Reading
from vqmon._readers.views import Fields, fields, items

_ATTRIBUTE = "_vqmon_session"
_ENDINGS = ("response.done", "response.completed", "response.incomplete", "response.failed")
_OPENING = re.compile(r'"setup"|session\.(created|updated?)"')
_SOUND_SENT = re.compile(r'"type": ?"input_audio_buffer\.append"|"realtime_?[iI]nput"')
_MAX_OPEN = 100


class _Session:
    """The base session, also used for unknown protocols: one row says that usage is not read."""

    def __init__(self, url: str) -> None:
        query = parse_qs(urlsplit(url).query)
        self.model: Any = next(iter(query.get("model") or query.get("deployment") or ()), None)
        self.address = origin(url)
        self.asked: Fields = {}
        self.is_noted = False

    def note(self, event: Fields) -> None:
        """Take what an event, sent or received, says about the responses to come."""

    def received(self, frame: Frame, event: Fields) -> None:
        if not self.is_noted:
            self.is_noted = True
            watch = self._open(frame, openai.read_responses)
            watch.request.reading.textless = True
            watch.miss("usage of this session is not read")
            watch.end("ok")

    def _open(self, frame: Frame, reader: Reader, model: Any = None) -> RequestWatch:
        reading = Reading(request_model=model or self.model, endpoint=self.address)
        request: Request = open_request(frame, reading, {}, True)
        request.end = request.start
        return RequestWatch(request, reader)


class _OpenAI(_Session):
    """Realtime, and Responses over a socket."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.transcriber: Any = None
        self.watches: dict[Any, RequestWatch] = {}

    def note(self, event: Fields) -> None:
        if session := fields(event.get("session")):
            heard = fields(fields(session.get("audio")).get("input")).get("transcription")
            heard = heard or session.get("input_audio_transcription")
            self.transcriber = fields(heard).get("model") or self.transcriber
            self.model = session.get("model") or self.model
        elif event.get("type") == "conversation.item.create":
            self.asked = {"input": [event.get("item")]}
        elif event.get("type") == "response.create" and "input" in event:
            self.asked = event

    def received(self, frame: Frame, event: Fields) -> None:
        kind = str(event.get("type"))
        if kind == "conversation.item.input_audio_transcription.completed":
            watch = self._open(frame, openai_media.read_realtime, self.transcriber or "unnamed")
            watch.see(event)
            watch.end("ok")
        elif kind.startswith("response."):
            self._read_response(frame, kind, event)

    def _read_response(self, frame: Frame, kind: str, event: Fields) -> None:
        watches = self.watches
        key = fields(event.get("response")).get("id") or event.get("response_id")
        key = next(reversed(watches), None) if key is None else key
        if key not in watches:
            if kind != "response.created" and kind not in _ENDINGS:
                return
            if len(watches) >= _MAX_OPEN:
                del watches[next(iter(watches))]
            watches[key] = self._open(frame, openai_media.read_realtime)
            watches[key].request.prompt, self.asked = read_request(self.asked), {}
        watches[key].see(event)
        if kind in _ENDINGS:
            watches.pop(key).end("ok")


class _Gemini(_Session):
    watch: RequestWatch | None = None

    def note(self, event: Fields) -> None:
        self.model = fields(event.get("setup")).get("model") or self.model
        content = fields(event.get("clientContent") or event.get("client_content"))
        if turns := items(content.get("turns")):
            self.asked = {"contents": turns}

    def received(self, frame: Frame, event: Fields) -> None:
        content, usage = fields(event.get("serverContent")), event.get("usageMetadata")
        turn = content.get("modelTurn")
        if self.watch is None:
            if not (turn or usage):
                return
            self.watch = self._open(frame, gemini.read_generation)
            self.watch.request.prompt, self.asked = read_request(self.asked), {}
        self.watch.see({"candidates": [{"content": turn}], "usageMetadata": usage})
        if usage:
            self.watch.request.reading.finish_reason = "STOP"
            self.watch.end("ok")
            self.watch = None


def _session_at(url: str) -> _Session | None:
    path = urlsplit(url).path.rstrip("/")
    if path.endswith("BidiGenerateContent"):
        return _Gemini(url)
    if path.endswith(("/v1/realtime", "/openai/realtime", "/v1/responses")):
        return _OpenAI(url)
    endpoints = (config.current or config.load()).endpoints
    return _Session(url) if endpoints.is_provider(origin(url)) else None


def _pass_on(socket: Any, url_of: Callable[[Any], str], message: Any, is_sent: bool) -> None:
    try:
        session: Any = getattr(socket, _ATTRIBUTE, False)
        if session is False:
            setattr(socket, _ATTRIBUTE, None)  # so that it is tried once
            setattr(socket, _ATTRIBUTE, session := _session_at(url_of(socket)))
        if session is None or not isinstance(message, str | bytes):
            return
        frame = here.get()
        is_inside = frame.call is not None and frame.call.config.clients
        start = message[:200] if isinstance(message, str) else message[:200].decode("latin-1")
        # A session is often opened before the calls that use it, and names its model then.
        if not (is_inside or _OPENING.search(start)) or _SOUND_SENT.search(start):
            return
        event = fields(parse(message))
        session.note(event)
        if is_inside and not is_sent:
            session.received(frame, event)
    except Exception:
        _runtime.internal_error("reading a session")


def listen(
    owner: type, name: str, url_of: Callable[[Any], str], content: Callable[[Any], Any]
) -> None:
    """Patch the method that receives a message."""
    original = getattr(owner, name)

    def plain(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        message = original(self, *args, **kwargs)
        _pass_on(self, url_of, content(message), False)
        return message

    async def awaiting(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        message = await original(self, *args, **kwargs)
        _pass_on(self, url_of, content(message), False)
        return message

    replace(owner, name, awaiting if inspect.iscoroutinefunction(original) else plain)


def overhear(owner: type, name: str, url_of: Callable[[Any], str]) -> None:
    """Patch the method that sends a message."""
    original = getattr(owner, name)

    def plain(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        _pass_on(self, url_of, args[0] if args else None, True)
        return original(self, *args, **kwargs)

    async def awaiting(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        _pass_on(self, url_of, args[0] if args else None, True)
        return await original(self, *args, **kwargs)

    replace(owner, name, awaiting if inspect.iscoroutinefunction(original) else plain)
