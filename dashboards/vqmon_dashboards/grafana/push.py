"""Installs the data source, dashboards and alert rules in a running Grafana, all by fixed uid."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import niquests
from grafana_client import GrafanaApi
from grafana_client.client import GrafanaException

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
    with api.client.s:
        _check_plugin(api, address)
        _install_source(api, uid, wanted, report)
        with _step("create the folder"):
            if not _find(api.folder.get_folder, FOLDER):
                api.folder.create_folder(FOLDER, uid=FOLDER)
        for board in dashboards(uid, page or PAGE):
            body = {"dashboard": board, "folderUid": FOLDER, "overwrite": True, "message": "vqmon"}
            with _step(f"save the dashboard {board['title']!r}"):
                saved = api.dashboard.update_dashboard(body)
            if not isinstance(saved, dict) or saved.get("uid") != board["uid"]:
                raise VqmonError(f"{address} {_NOT_GRAFANA}")
            report(f"{board['title']}: {address}d/{board['uid']}")
        if with_rules:
            _install_rules(api, uid, report)
        try:
            api.datasource.health(uid)
        except (GrafanaException, niquests.RequestException) as error:
            return _reason(error)
    return None


def _connect(url: str, token: str | None) -> tuple[GrafanaApi, str]:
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
    login = parts.username and (unquote(parts.username), unquote(parts.password or ""))
    prefix = f"{parts.path.strip('/')}/".lstrip("/")
    api = GrafanaApi(
        token or login or None,
        protocol=parts.scheme,
        host=f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname,
        port=port,
        url_path_prefix=prefix,
        timeout=_TIMEOUT_S,
    )
    return api, api.client.url.removesuffix("api")


def _check_plugin(api: GrafanaApi, address: str) -> None:
    with _step(f"be reached at {address}"):
        health = _find(api.client.GET, "/health")
    if not isinstance(health, dict):
        raise VqmonError(f"{address} {_NOT_GRAFANA}")
    # Asked for by id, since the list of plugins hides this one from an Editor.
    with _step("look for the ClickHouse plugin"):
        installed = _find(api.client.GET, f"/plugins/{PLUGIN}/settings")
    if not installed:
        raise VqmonError(
            f"Grafana lacks the ClickHouse plugin. Run `grafana cli plugins install {PLUGIN}` or "
            f"set GF_PLUGINS_PREINSTALL_SYNC={PLUGIN}@{PLUGIN_VERSION}, restart it and push again."
        )


def _install_source(
    api: GrafanaApi, uid: str, wanted: dict[str, Any] | None, report: Callable[[str], None]
) -> None:
    with _step("read the data source"):
        present = _find(api.datasource.get_datasource_by_uid, uid)
    if wanted:
        with _step("save the data source"):
            if present:
                api.datasource.update_datasource_by_uid(uid, wanted)
            else:
                api.datasource.create_datasource(wanted)
        report(f"Data source {uid}: {'updated' if present else 'created'}")
    elif not isinstance(present, dict) or present.get("type") != PLUGIN:
        raise VqmonError(
            f"Grafana has no ClickHouse data source with the uid {uid!r}. Name yours with "
            "--datasource UID, or create one with --clickhouse URL, as a read-only user."
        )


def _install_rules(api: GrafanaApi, uid: str, report: Callable[[str], None]) -> None:
    provisioning, wanted = api.alertingprovisioning, rules(uid)
    for rule in wanted:
        del rule["orgID"]  # the token's own
        with _step(f"save the alert rule {rule['title']!r} (--no-rules leaves the rules out)"):
            if present := _find(provisioning.get_alertrule, rule["uid"]):
                # Pausing a rule and routing it are the user's choices.
                kept = {
                    key: present[key]
                    for key in ("isPaused", "notification_settings")
                    if key in present
                }
                provisioning.update_alertrule(rule["uid"], rule | kept, disable_provenance=True)
            else:
                provisioning.create_alertrule(rule, disable_provenance=True)
    report(f"Alert rules: {len(wanted)}")


def _find(read: Callable[[str], Any], key: str) -> Any:
    try:
        return read(key)
    except GrafanaException as error:
        if error.status_code == 404:
            return None
        raise


def _reason(error: Exception) -> str:
    answer = getattr(error, "response", None)
    words = str(answer.get("message") or answer) if isinstance(answer, dict) else str(error)
    return "".join(filter(str.isprintable, words))[:300]


@contextlib.contextmanager
def _step(action: str) -> Iterator[None]:
    try:
        yield
    except (GrafanaException, niquests.RequestException) as error:
        status, reason = getattr(error, "status_code", 0), _reason(error)
        if not status:
            raise VqmonError(f"Grafana could not {action}: {reason}") from None
        from_file = any(word in reason.lower() for word in ("provision", "provenance", "read-only"))
        advice = (
            _PROVISIONED if from_file and "permission" not in reason else _ADVICE.get(status, "")
        )
        message = f"Grafana refused to {action} ({status}: {reason}). {advice}"
        raise VqmonError(message.strip()) from None
