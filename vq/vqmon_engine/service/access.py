"""Who may ask for what."""

import hmac
import ipaddress
import os
import secrets
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from vqmon import shares
from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.serve_settings import ServeSettings

COOKIE = "vqmon_session"
SESSION_S = 7 * 86_400
INGEST_PATHS = ("/v1/events", "/v1/traces")
QUERY_PATH = "/v1/query"
_LOGIN_PATHS = ("/login", "/logout")
# Health probes skip the checks: they use the pod's address as host, and reveal nothing.
_PROBE_PATHS = ("/healthz", "/readyz")


class Session(NamedTuple):
    cookie: str
    expires: int


class Access:
    def __init__(self, settings: Settings, host: str) -> None:
        serve = settings.section("serve", ServeSettings)
        self.token_file = None if serve.token else settings.home / "token"
        given = serve.token and serve.token.get_secret_value()
        self._token = given or _kept_token(settings.home / "token")
        self._write_token = serve.write_token and serve.write_token.get_secret_value()
        self.public_url = serve.public_url or ""
        names = {_host_name(name) for name in serve.allowed_hosts}
        self._any_host = "*" in names or not (names or is_loopback(host))
        self._hosts = (names | {urlsplit(self.public_url).hostname or ""}) - {""}
        # Another name means a proxy in front, and so visitors from other machines.
        self.guarded = bool(given) or not all(map(is_loopback, {host, *self._hosts}))

    def check(self, request: Request, is_logged_in: bool) -> None:
        """Raises HTTPException unless the request may go on."""
        path = request.scope["path"]
        if path in _PROBE_PATHS:
            return
        host = _host_name(request.headers.get("host", ""))
        if not (self._any_host or is_loopback(host) or host in self._hosts):
            raise HTTPException(400, "Unknown Host header: add the name to serve.allowed_hosts.")
        scheme, _, presented = request.headers.get("authorization", "").partition(" ")
        presented = presented.strip() if scheme.lower() == "bearer" else ""
        if self.is_token(presented):
            return
        if self._write_token and _same(presented, self._write_token):
            if path in (*INGEST_PATHS, shares.ROUTE):
                return
            raise HTTPException(403, "This token can only send events and read rollouts' shares.")
        if request.method not in ("GET", "HEAD") and self._is_cross_site(request):
            raise HTTPException(403, "Requests from other sites are refused.")
        if path in INGEST_PATHS:
            allowed = not self.guarded and not self._write_token
        else:
            is_known = not self.guarded or is_logged_in
            allowed = path in _LOGIN_PATHS or (is_known and path != QUERY_PATH)
        if not allowed:
            message = "This needs the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def is_token(self, presented: str) -> bool:
        return _same(presented, self._token)

    def new_session(self) -> str:
        """A cookie's value. It does not give the token away, and a new token voids it."""
        return self._signed(f"{int(time.time()) + SESSION_S}.{secrets.token_hex(8)}")

    def session_of(self, request: Request) -> Session | None:
        """The request's cookie, if it is ours and has not expired. It may have been signed out."""
        cookie = request.cookies.get(COOKIE, "")
        if not _same(cookie, self._signed(cookie.rpartition(".")[0])):
            return None
        session = Session(cookie, int(cookie.partition(".")[0]))
        return session if session.expires > time.time() else None

    def _signed(self, text: str) -> str:
        return f"{text}.{hmac.new(self._token.encode(), text.encode(), 'sha256').hexdigest()}"

    def _is_cross_site(self, request: Request) -> bool:
        """Only browsers send these headers, and a page cannot forge them."""
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        origin = request.headers.get("origin")
        ours = (request.headers.get("host"), urlsplit(self.public_url).netloc or None)
        return origin is not None and origin.partition("://")[2] not in ours


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _host_name(header: str) -> str:
    try:
        parts = urlsplit(f"//{header}")
        is_plain = parts.netloc == header and "@" not in header
        return (parts.hostname or "").rstrip(".") if is_plain else ""
    except ValueError:
        return ""


def _same(presented: str, secret: str) -> bool:
    return hmac.compare_digest(presented.encode(errors="replace"), secret.encode())


def _kept_token(file: Path) -> str:
    try:
        with open(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+") as stream:
            file.chmod(0o600)
            if not (token := stream.read().strip()):
                stream.write(token := secrets.token_urlsafe(32))
    except (OSError, UnicodeError) as error:
        raise VqmonError(f"cannot keep a token in {file}: {error}") from None
    return token
