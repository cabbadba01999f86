"""Installs the data source, dashboards and alert rules in a running Grafana, all by fixed uid."""

import contextlib
import netrc
import os
import ssl
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from vqmon.errors import VqmonError
from vqmon_dashboards.grafana import datasource
from vqmon_dashboards.grafana.dashboards import FOLDER, PAGE, dashboards
from vqmon_dashboards.grafana.datasource import PLUGIN, PLUGIN_VERSION
from vqmon_dashboards.grafana.rules import rules

_TIMEOUT_S = 30
_ADVICE = {
    401: "Give a service account's token in GRAFANA_TOKEN.",
    403: "The service account needs the Editor role, or Admin to write a data source.",
    409: "Something else already has that name: rename or remove it.",
    412: "Another dashboard in the folder already has that title: rename or remove it.",
}
_PROVISIONED = "It is provisioned from a file, so update that file instead."
_NOT_GRAFANA = "did not answer as Grafana's API does. Check the URL, and any login proxy before it."
_RULES = "v1/provisioning/alert-rules"
_EDITABLE = {"X-Disable-Provenance": "true"}  # or Grafana locks the rule against its own editor


class _RequestError(Exception):
    def __init__(self, reason: str, status: int = 0) -> None:
        self.reason = "".join(filter(str.isprintable, reason))[:300]
        self.status = status  # 0 if no usable answer came


def push(
    url: str,
    token: str | None,
    *,
    clickhouse: str | None,
    source_uid: str | None,
    with_rules: bool,
    report: Callable[[str], None],
    page: str | None = None,
) -> str | None:
    """Returns why the data source cannot reach ClickHouse, if it cannot. The rest is installed."""
    if clickhouse and source_uid:
        raise VqmonError("give either --clickhouse or --datasource, not both")
    wanted = datasource.from_url(clickhouse) if clickhouse else None
    uid = source_uid or datasource.UID
    api, address = _connect(url, token)
    with api:
        _check_plugin(api, address)
        _install_source(api, uid, wanted, report)
        with _step("create the folder"):
            if not _find(api, f"folders/{FOLDER}"):
                _ask(api, "POST", "folders", {"title": FOLDER, "uid": FOLDER})
        for board in dashboards(uid, page or PAGE):
            body = {"dashboard": board, "folderUid": FOLDER, "overwrite": True, "message": "vqmon"}
            with _step(f"save the dashboard {board['title']!r}"):
                saved = _ask(api, "POST", "dashboards/db", body)
            if not isinstance(saved, dict) or saved.get("uid") != board["uid"]:
                raise VqmonError(f"{address} {_NOT_GRAFANA}")
            report(f"{board['title']}: {address}d/{board['uid']}")
        if with_rules:
            _install_rules(api, uid, report)
        try:
            _ask(api, "GET", f"datasources/uid/{uid}/health")
        except _RequestError as error:
            return error.reason
    return None


def _connect(url: str, token: str | None) -> tuple[httpx2.Client, str]:
    try:
        parts = urlsplit(url)
        port = parts.port
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError
    except ValueError:
        raise VqmonError("Grafana's URL reads https://grafana.example.com") from None
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise VqmonError("the Grafana token holds characters that no token has")
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    prefix = f"{parts.path.strip('/')}/".lstrip("/")
    address = f"{parts.scheme}://{host}{'' if port is None else f':{port}'}/{prefix}"
    try:
        api = httpx2.Client(
            base_url=f"{address}api/",
            headers={"Authorization": f"Bearer {token}"} if token else None,
            auth=None if token else login or _netrc_login(),
            verify=_authorities() if parts.scheme == "https" else True,
            timeout=_TIMEOUT_S,
            follow_redirects=True,
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:  # a proxy's fault too
        raise VqmonError(f"Grafana could not be reached at {address}: {error}") from None
    return api, address


def _netrc_login() -> httpx2.Auth | None:
    try:
        return httpx2.NetRCAuth(os.environ.get("NETRC"))
    except (OSError, netrc.NetrcParseError):
        return None


def _authorities() -> ssl.SSLContext | bool:
    """httpx2 itself knows only SSL_CERT_FILE and SSL_CERT_DIR."""
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if not bundle:
        return True
    if os.path.isdir(bundle):
        return ssl.create_default_context(capath=bundle)
    return ssl.create_default_context(cafile=bundle)


def _check_plugin(api: httpx2.Client, address: str) -> None:
    with _step(f"be reached at {address}"):
        health = _find(api, "health")
    if not isinstance(health, dict):
        raise VqmonError(f"{address} {_NOT_GRAFANA}")
    # Asked for by id, since the list of plugins hides this one from an Editor.
    with _step("look for the ClickHouse plugin"):
        installed = _find(api, f"plugins/{PLUGIN}/settings")
    if not installed:
        raise VqmonError(
            f"Grafana lacks the ClickHouse plugin. Run `grafana cli plugins install {PLUGIN}` or "
            f"set GF_PLUGINS_PREINSTALL_SYNC={PLUGIN}@{PLUGIN_VERSION}, restart it and push again."
        )


def _install_source(
    api: httpx2.Client, uid: str, wanted: dict[str, Any] | None, report: Callable[[str], None]
) -> None:
    with _step("read the data source"):
        present = _find(api, f"datasources/uid/{uid}")
    if wanted:
        with _step("save the data source"):
            if present:
                _ask(api, "PUT", f"datasources/uid/{uid}", wanted)
            else:
                _ask(api, "POST", "datasources", wanted)
        report(f"Data source {uid}: {'updated' if present else 'created'}")
    elif not isinstance(present, dict) or present.get("type") != PLUGIN:
        raise VqmonError(
            f"Grafana has no ClickHouse data source with the uid {uid!r}. Name yours with "
            "--datasource UID, or create one with --clickhouse URL, as a read-only user."
        )


def _install_rules(api: httpx2.Client, uid: str, report: Callable[[str], None]) -> None:
    wanted = rules(uid)
    for rule in wanted:
        del rule["orgID"]  # the token's own
        path = f"{_RULES}/{rule['uid']}"
        with _step(f"save the alert rule {rule['title']!r} (--no-rules leaves the rules out)"):
            if present := _find(api, path):
                # Pausing a rule and routing it are the user's choices.
                kept = {
                    key: present[key]
                    for key in ("isPaused", "notification_settings")
                    if key in present
                }
                _ask(api, "PUT", path, rule | kept, _EDITABLE)
            else:
                _ask(api, "POST", _RULES, rule, _EDITABLE)
    report(f"Alert rules: {len(wanted)}")


def _ask(
    api: httpx2.Client,
    method: str,
    path: str,
    body: dict[str, Any] | None = None,
    headers: dict[str, str] | None = None,
) -> Any:
    """The answer's JSON, or its text if it is a page."""
    try:
        reply = api.request(method, path, json=body, headers=headers)
        if reply.is_error:
            raise _RequestError(_reason(reply), reply.status_code)
        if reply.status_code == 204:
            return None
        is_page = reply.headers.get("Content-Type", "").startswith("text/")
        return reply.text if is_page else reply.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise _RequestError(str(error) or type(error).__name__) from None


def _find(api: httpx2.Client, path: str) -> Any:
    try:
        return _ask(api, "GET", path)
    except _RequestError as error:
        if error.status == 404:
            return None
        raise


def _reason(reply: httpx2.Response) -> str:
    try:
        answer = reply.json()
    except ValueError:
        answer = reply.text
    if isinstance(answer, dict):
        return str(answer.get("message") or answer)
    status = reply.status_code
    usual = f"{'Server' if status >= 500 else 'Client'} Error {status}: {reply.text}"
    return {400: f"Bad Input: `{answer}`", 401: "Unauthorized"}.get(status, usual)


@contextlib.contextmanager
def _step(action: str) -> Iterator[None]:
    try:
        yield
    except _RequestError as error:
        status, reason = error.status, error.reason
        if not status:
            raise VqmonError(f"Grafana could not {action}: {reason}") from None
        from_file = any(word in reason.lower() for word in ("provision", "provenance", "read-only"))
        advice = (
            _PROVISIONED if from_file and "permission" not in reason else _ADVICE.get(status, "")
        )
        message = f"Grafana refused to {action} ({status}: {reason}). {advice}"
        raise VqmonError(message.strip()) from None
