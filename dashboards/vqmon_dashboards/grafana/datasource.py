"""The official ClickHouse data source, and the form of a query to it."""

from pathlib import Path
from typing import Any, Literal

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery

from vqmon.errors import VqmonError
from vqmon_model.connection import address_of, database_of

PLUGIN = "grafana-clickhouse-datasource"
PLUGIN_VERSION = "4.20.0"  # without one, the plugin takes a query for the v3 form and rewrites it
UID = "vqmon-clickhouse"


class Sql(Dataquery, Builder[Dataquery]):
    """The foundation SDK has no builder for this plugin."""

    def __init__(self, sql: str, shape: Literal["timeseries", "table"], uid: str) -> None:
        self._fields = {
            "refId": "A",
            "datasource": {"type": PLUGIN, "uid": uid},
            "pluginVersion": PLUGIN_VERSION,
            "editorType": "sql",
            "queryType": shape,
            "format": int(shape == "table"),
            "rawSql": sql,
        }

    def build(self) -> Dataquery:
        return self

    def to_json(self) -> dict[str, object]:
        return dict(self._fields)


def definition(password: str, **connection: object) -> dict[str, Any]:
    return {
        "name": "vqmon",
        "uid": UID,
        "type": PLUGIN,
        "access": "proxy",
        "jsonData": connection,
        "secureJsonData": {"password": password},
    }


def from_url(url: str) -> dict[str, Any]:
    """From a URL of the form that vqmon's `store` setting takes."""
    address = address_of(url)
    source = definition(
        address.password,
        host=address.host,
        port=address.port,
        protocol="http",
        secure=address.secure,
        username=address.username,
        defaultDatabase=database_of(url),
    )
    if address.secure and address.ca_cert:
        try:  # Grafana cannot read this machine's files, so it gets the text
            source["secureJsonData"]["tlsCACert"] = Path(address.ca_cert).read_text("utf-8")
        except (OSError, ValueError) as error:
            raise VqmonError(f"cannot use ca_cert {address.ca_cert}: {error}") from None
        source["jsonData"]["tlsAuthWithCACert"] = True
    return source
