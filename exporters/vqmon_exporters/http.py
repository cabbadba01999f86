"""Posts events to `vqmon serve`: http://TOKEN@host:8765, or https://."""

import contextlib
import encodings.idna  # noqa: F401  (looking up a host would import it, when a fork may cut in)
import gzip
import http.client
import math
import ssl
import time
from email.utils import parsedate_to_datetime
from urllib.parse import parse_qsl, quote, unquote

from vqmon.errors import SettingsError, VqmonError
from vqmon.exporting import Exporter, RetryAfter, Settings, TooLarge
from vqmon_exporters.urls import split_url

_ROUTE = "/v1/events"
_TIMEOUT_S = 60
_FETCH_TIMEOUT_S = 5


class HttpExporter(Exporter):
    def __init__(self, url: str, settings: Settings) -> None:
        parts = split_url(url, "http://TOKEN@host:8765", options=("ca_cert",))
        self._prefix = quote(parts.path.rstrip("/").removesuffix(_ROUTE), safe="/%")
        self._headers = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
        if token := unquote(parts.password or parts.username or ""):
            if not (token.isascii() and token.isprintable()):
                raise SettingsError("the token in the export URL must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        host = parts.hostname or ""
        self._connection: http.client.HTTPConnection
        if parts.scheme == "https":
            self._connection = http.client.HTTPSConnection(
                host,
                parts.port or 443,
                timeout=_TIMEOUT_S,
                context=_tls_context(dict(parse_qsl(parts.query)).get("ca_cert")),
            )
        else:
            self._connection = http.client.HTTPConnection(host, parts.port or 80, _TIMEOUT_S)

    def send(self, lines: list[bytes]) -> None:
        body = gzip.compress(b"\n".join([*lines, b""]), compresslevel=1)
        # A connection for each batch: none goes stale, and none is open for a fork to inherit.
        with contextlib.closing(self._connection) as connection:
            connection.connect()
            # A server that refuses early hangs up while we write. Its answer may still be there.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                connection.request("POST", self._prefix + _ROUTE, body, self._headers)
            with connection.getresponse() as response:
                _check(response, _ROUTE)

    def fetch(self, route: str, most_bytes: int) -> bytes | None:
        """What the same server has at `route`, or None if it has no such route."""
        headers = {name: text for name, text in self._headers.items() if name == "Authorization"}
        with contextlib.closing(self._connection) as connection:
            connection.timeout = _FETCH_TIMEOUT_S
            connection.request("GET", self._prefix + route, headers=headers)
            with connection.getresponse() as response:
                if response.status in (404, 405, 501):
                    return None
                _check(response, route)
                return response.read(most_bytes)


def _tls_context(ca_cert: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_cert)
    except OSError as error:
        raise SettingsError(f"cannot use ca_cert {ca_cert}: {error}") from None


def _check(response: http.client.HTTPResponse, route: str) -> None:
    status = response.status
    if 200 <= status < 300:
        if response.headers.get_content_type() == "text/html":  # a login page, say
            raise VqmonError(f"{route} answered with a web page: is that `vqmon serve`?")
        return
    if status == 413:
        raise TooLarge
    problem = f"HTTP {status}"
    if (seconds := _retry_after(response.getheader("Retry-After"))) is not None:
        raise RetryAfter(seconds, f"{problem}, retry after {seconds:g} s")
    if status in (401, 403):
        problem += ": put the server's write token in the URL, as in http://TOKEN@host:8765"
    elif 300 <= status < 400:
        problem += ": redirects are not followed, so give the final address"
    else:
        problem += f": {response.read(200).decode(errors='replace')!r}"
    raise VqmonError(problem)


def _retry_after(header: str | None) -> float | None:
    """Seconds from now. The header holds seconds or a date."""
    with contextlib.suppress(ValueError):
        return seconds if math.isfinite(seconds := float(header or "")) else None
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header or "").timestamp() - time.time()
    return None
