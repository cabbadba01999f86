"""A client for any OpenAI-compatible chat endpoint."""

import functools
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from vqmon._readers.openai import read_chat
from vqmon._readers.reading import Reading

if TYPE_CHECKING:
    import httpx2

Messages = list[dict[str, str]]
_MOST_REPLY_BYTES = 1_000_000
_FRAMING_TOKENS = 64
_REFUSED_CONTENT = (400, 413, 422)
_BUSY = (429, 500, 502, 503, 529)
# A reasoning model refuses these, and takes its limit under another name.
_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty")


class _Message(msgspec.Struct):
    content: str | list[Any] | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class Failure(Exception):
    """A failed request. Its message omits the key, and the reply, which may echo the prompt."""

    def __init__(
        self, what: str, *, may_be_billed: bool = False, will_recur: bool = False, status: int = 0
    ) -> None:
        super().__init__(what)
        self.may_be_billed = may_be_billed
        self.will_recur = will_recur
        self.status = status

    @property
    def is_busy(self) -> bool:
        return self.status in _BUSY


def endpoint_of(url: str) -> str:
    """The host and port, without what could be a secret."""
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _path(url: str) -> str:
    return urlsplit(url).path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"


def address(url: str) -> str:
    return endpoint_of(url) + _path(url)


def most_input_tokens(messages: Messages) -> int:
    """No tokenizer makes more than a token of each byte."""
    return _FRAMING_TOKENS + sum(len(message["content"].encode()) for message in messages)


class Chat:
    def __init__(self, url: str, model: str, api_key: str | None, timeout_s: float) -> None:
        self.model, self.endpoint = model, endpoint_of(url)
        self.latency_s = 0.0  # of the last request
        self._url = urlsplit(url)._replace(path=_path(url)).geturl()
        self._key = (api_key or "").strip()
        self._timeout_s = timeout_s
        self._is_reasoning_model = False

    def complete(self, messages: Messages, max_tokens: int, params: Mapping[str, Any]) -> Reading:
        """Raises Failure."""
        body: dict[str, Any] = {"model": self.model, "messages": messages}
        if self._is_reasoning_model:
            body |= {name: value for name, value in params.items() if name not in _SAMPLING}
            body["max_completion_tokens"] = max_tokens
        else:
            body |= {"max_tokens": max_tokens, **params}
        status, reply = self._post(msgspec.json.encode(body))
        named = (b"max_completion_tokens", *(f"'{name}'".encode() for name in _SAMPLING))
        if status == 400 and not self._is_reasoning_model and any(n in reply for n in named):
            self._is_reasoning_model = True
            return self.complete(messages, max_tokens, params)
        if status != 200:
            will_recur = status not in _REFUSED_CONTENT
            raise Failure(f"answered HTTP {status}", will_recur=will_recur, status=status)
        reading = Reading()
        try:
            data = msgspec.json.decode(reply)
            msgspec.convert(data, _Completion)
            read_chat(reading, data)
        except (ValueError, TypeError, RecursionError):
            raise Failure("did not send a chat completion", may_be_billed=True) from None
        if len(self._key) >= 12:  # a shorter one is a stand-in, such as "none"
            reading.parts = [part.replace(self._key, "[API_KEY]") for part in reading.parts]
        return reading

    def _post(self, body: bytes) -> tuple[int, bytes]:
        import httpx2

        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        client, reply = _client(), bytearray()
        started = time.monotonic()
        try:
            with client.stream(
                "POST", self._url, content=body, headers=headers, timeout=self._timeout_s
            ) as response:
                for piece in response.iter_bytes():
                    reply += piece
                    is_late = time.monotonic() > started + self._timeout_s
                    if len(reply) > _MOST_REPLY_BYTES or is_late:
                        raise Failure("sent too long a reply", may_be_billed=True)
                self.latency_s = time.monotonic() - started
                return response.status_code, bytes(reply)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Failure(f"cannot be reached: {error}", will_recur=True) from None
        except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
            raise Failure("has a key or URL that HTTP cannot carry", will_recur=True) from None
        except httpx2.HTTPError as error:
            raise Failure(f"failed: {type(error).__name__}", may_be_billed=True) from None


@functools.cache
def _client() -> "httpx2.Client":
    import httpx2

    # No keep-alive: a connection that the server has closed would fail like a billed request.
    return httpx2.Client(limits=httpx2.Limits(max_keepalive_connections=0))
