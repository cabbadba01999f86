"""Opens a client from a clickhouse:// or clickhouses:// (TLS) URL."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from vqmon.errors import SettingsError, VqmonError, missing_extra

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

OLDEST_RELEASE = (25, 8)

# What the schema and the queries rely on, whatever the server's profile says.
_SETTINGS: dict[str, Any] = {
    "async_insert": 0,
    "compile_aggregate_expressions": 0,  # compiling takes longer than most of our queries run
    "compile_expressions": 0,
    "compile_sort_description": 0,
    "date_time_input_format": "basic",  # "best_effort" guesses, and refuses times before 1970
    "date_time_output_format": "iso",
    "insert_deduplicate": 0,  # keep identical inserts, unless they carry a token
    "input_format_null_as_default": 1,
    "input_format_skip_unknown_fields": 1,
    "join_use_nulls": 0,
    "max_ast_elements": 5_000_000,
    "max_expanded_ast_elements": 5_000_000,
    "max_partitions_per_insert_block": 0,
    "max_query_size": 256 << 20,
    "mutations_sync": 2,
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
}
# An older server refuses a statement that names one of these.
_SETTINGS_SINCE: dict[tuple[int, int], dict[str, Any]] = {
    (26, 1): {"use_statistics": 0},
    (26, 2): {"deduplicate_insert": "disable", "deduplicate_insert_select": "disable"},
}


class OldServerError(VqmonError):
    """The server is older than any that vqmon can work with."""


def release_of(version: str) -> tuple[int, int]:
    year, month = map(int, re.findall(r"\d+", version)[:2])
    return year, month


def session_settings(version: str) -> dict[str, Any]:
    release = release_of(version)
    if release < OLDEST_RELEASE:
        raise OldServerError(
            f"this ClickHouse is {version}, and vqmon needs {OLDEST_RELEASE[0]}."
            f"{OLDEST_RELEASE[1]} or later. Upgrade the server. Nothing was written to it."
        )
    settings = dict(_SETTINGS)
    for since, more in _SETTINGS_SINCE.items():
        if release >= since:
            settings |= more
    return settings


def deduplicating(version: str, token: str) -> dict[str, Any]:
    """The settings of an insert that is dropped if one with the same `token` came before."""
    settings = {
        "insert_deduplicate": 1,
        "insert_deduplication_token": token,
        "deduplicate_blocks_in_dependent_materialized_views": 1,
    }
    # Since 26.2, `deduplicate_insert` overrides `insert_deduplicate`.
    return settings | ({"deduplicate_insert": "enable"} if release_of(version) >= (26, 2) else {})


def database_of(url: str) -> str:
    return unquote(urlsplit(url).path.strip("/")) or "vqmon"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    secure: bool
    username: str
    password: str = field(repr=False)
    ca_cert: str | None


def address_of(url: str) -> Address:
    try:
        parts = urlsplit(url)
        port = parts.port
        if parts.scheme not in ("clickhouse", "clickhouses") or not parts.hostname:
            raise ValueError
    except ValueError:
        form = "clickhouse://user:password@host:8123/database"
        raise SettingsError(f"a ClickHouse URL reads {form}") from None
    secure = parts.scheme == "clickhouses"
    return Address(
        host=parts.hostname,
        port=port or (8443 if secure else 8123),
        secure=secure,
        username=unquote(parts.username or "default"),
        password=unquote(parts.password or ""),
        ca_cert=dict(parse_qsl(parts.query)).get("ca_cert"),
    )


def connect(url: str, *, timeout_s: float = 600) -> "Client":
    """A client with no database chosen, since that may not exist yet."""
    try:
        import clickhouse_connect
    except ImportError:
        raise missing_extra("clickhouse", "Talking to ClickHouse") from None
    address = address_of(url)
    client = clickhouse_connect.get_client(
        interface="https" if address.secure else "http",
        host=address.host,
        port=address.port,
        username=address.username,
        password=address.password,
        ca_cert=address.ca_cert,
        autogenerate_session_id=False,
        send_receive_timeout=timeout_s,
    )
    for name, value in session_settings(str(client.server_version)).items():
        client.set_client_setting(name, value)
    return client
