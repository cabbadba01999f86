"""Keeps all of vqmon on one replica, when a load balancer leads to several.

A replica that lags would hide what was just written, and the engine would take it for absent. Every
process picks the replica with the first host name, so readers meet writers there. An HTTP session
exists on one server only: any other refuses the request without running it, and it is sent again.
"""

import time
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from vqmon.errors import VqmonError

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

T = TypeVar("T")

PIN_S = 60  # how soon a replica that has come back is used again
_PROBES = 16
_MOST_TRIES = 64
_WHERE = "SELECT hostName(), any(engine) FROM system.databases WHERE name = {name:String}"
# A balancer that picks a replica for each connection picks anew only when that is closed.
_RECONNECT = {"Connection": "close"}
_chosen: dict[tuple[str, str], str] = {}


class ReplicaError(VqmonError):
    """No one replica could be kept."""


class OneReplica:
    """Sends a client's requests to one replica. It costs nothing if the database has no others."""

    def __init__(
        self, client: "Client", database: str, on_move: Callable[[], object] = lambda: None
    ) -> None:
        """`on_move` is called on a replica that this process had not been using."""
        self._client = client
        self._database = database
        self._on_move = on_move
        self._is_replicated = self._probe({})[1] in ("Replicated", "Shared")
        self._session: dict[str, Any] = {}
        self._pinned_at = 0.0

    def query(self, sql: str, settings: dict[str, Any]) -> bytes:
        return self._send(lambda **how: self._client.raw_query(sql, **how), settings)

    def insert(self, target: str, block: bytes, settings: dict[str, Any], **form: Any) -> None:
        self._send(
            lambda **how: self._client.raw_insert(target, None, block, **form, **how), settings
        )

    def _send(self, request: Callable[..., T], settings: dict[str, Any]) -> T:
        from clickhouse_connect.driver.exceptions import DatabaseError

        if not self._is_replicated:
            return request(settings=settings)
        if not self._session or time.monotonic() > self._pinned_at + PIN_S:
            self._pin()
        for attempt in range(_MOST_TRIES):
            try:
                return request(
                    settings=settings | self._session,
                    transport_settings=_RECONNECT if attempt else None,
                )
            except DatabaseError as error:
                if "SESSION_IS_LOCKED" in str(error):  # by a request that was given up
                    self._pin()
                elif "SESSION_NOT_FOUND" not in str(error):
                    raise
        # Fail rather than switch replicas: the caller may have read rows that the next one lacks.
        self._session = {}
        raise ReplicaError("the ClickHouse replica in use has gone: the next attempt takes another")

    def _pin(self) -> None:
        place = (str(self._client.uri), self._database)
        before = _chosen.get(place)
        sessions: dict[str, dict[str, Any]] = {}
        for attempt in range(1, _MOST_TRIES):
            session = {"session_id": uuid.uuid4().hex, "session_timeout": 3 * PIN_S}
            sessions[self._probe(session, _RECONNECT)[0]] = session
            if attempt >= _PROBES and (before is None or min(sessions) <= before):
                break
        host = min(sessions)
        self._session, self._pinned_at = sessions[host] | {"session_check": 1}, time.monotonic()
        if host != before:
            try:
                self._on_move()
            except BaseException:
                self._session = {}
                raise
            _chosen[place] = host

    def _probe(self, session: dict[str, Any], headers: dict[str, str] | None = None) -> list[str]:
        answer = self._client.raw_query(
            _WHERE,
            {"name": self._database},
            session,
            use_database=False,
            transport_settings=headers,
        )
        return answer.decode().rstrip("\n").split("\t")
