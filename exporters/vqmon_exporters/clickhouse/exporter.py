"""The exporter for clickhouse://user:password@host:8123/database."""

import gzip
import re
from typing import TYPE_CHECKING

from vqmon.errors import VqmonError, missing_extra
from vqmon.events import decode
from vqmon.exporting import Exporter, Settings
from vqmon_exporters import client_log
from vqmon_exporters.urls import split_url
from vqmon_model.connection import connect, database_of
from vqmon_model.replicas import OneReplica
from vqmon_model.writing import DIRECT, Rejected, write_events, write_rejected

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

_TIMEOUT_S = 120


class ClickHouseExporter(Exporter):
    # Each insert makes a part that ClickHouse must merge, so they are few and large.
    batch_bytes = 8 << 20
    interval_s = 2.0

    def __init__(self, url: str, settings: Settings) -> None:
        split_url(url, "clickhouse://user:password@host:8123/database", options=("ca_cert",))
        try:
            import clickhouse_connect.driver.httpclient  # noqa: F401
        except ImportError:
            raise missing_extra("clickhouse", "Exporting to ClickHouse") from None
        client_log.capture("clickhouse_connect", "urllib3")
        self._url = url
        self._client: Client | None = None
        self._replica: OneReplica | None = None

    def send(self, lines: list[bytes]) -> None:
        events, rejected = [], []
        for line in lines:
            try:
                events.append(decode(line))
            except ValueError as error:
                rejected.append(Rejected(DIRECT, str(error), line))
        write_events(self._insert, events)
        write_rejected(self._insert, rejected)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _insert(self, table: str, lines: bytes) -> None:
        from clickhouse_connect.driver.exceptions import DatabaseError

        database = database_of(self._url)
        block = gzip.compress(lines, compresslevel=1)
        try:
            if self._client is None:
                self._client = connect(self._url, timeout_s=_TIMEOUT_S)
                self._client.database = database
            self._replica = self._replica or OneReplica(self._client, database)
            self._replica.insert(table, block, {}, fmt="JSONEachRow", compression="gzip")
        except DatabaseError as error:
            if "UNKNOWN_TABLE" not in str(error) and "UNKNOWN_DATABASE" not in str(error):
                # The URL in it lists every setting, and would crowd the cause out of the log.
                raise VqmonError(re.sub(r" with url: \S+", "", str(error))) from error
            self._replica = None  # the database may yet be made a replicated one
            raise VqmonError(
                f"the database {database} has no vqmon tables yet: run `vqmon serve` "
                "or `vqmon compute` with VQMON_STORE set to it"
            ) from None
