"""An ingest worker: a member of a consumer group that commits only what the store has."""

import contextlib
import importlib.util
import logging
import threading
import time
from typing import Any

from vqmon._runtime import warn
from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest.refusals import ingest_around_refusals, is_about_rows
from vqmon_engine.reloading import LiveSettings
from vqmon_engine.store import Store, StoreError, open_store
from vqmon_exporters import client_log
from vqmon_exporters.kafka.connection import connection

_log = logging.getLogger("vqmon.ingest")

_BATCH_BYTES = 16 << 20
_GATHER_S = 1.0
_POLL_MS = 200
_JOIN_MS = 5_000
_COMMIT_MS = 10_000
_MAX_BACKOFF_S = 10.0
_ONCE_PATIENCE_S = 60
_HOLD_EMBEDDED_S = 10


class Worker:
    def __init__(self, url: str, settings: Settings, live: LiveSettings | None = None) -> None:
        self._live = live
        self.accepted = self.rejected = 0
        self._topic, self._options, self._table = connection(url, settings)
        self._origin = f"kafka:{self._topic}"
        self._settings = settings
        self._store: Store | None = None
        self._opened_at = 0.0
        self._holding = contextlib.ExitStack()

    def run(self, stop: threading.Event, *, once: bool = False) -> None:
        """Consume until `stop`. A fault at the start raises; later ones are waited out."""
        from kafka.errors import KafkaError

        client_log.capture("kafka", this_thread=True)
        try:
            self._open_store()
            consumer = self._connect()
            try:
                self._consume(consumer, stop, self._end_offsets(consumer) if once else None)
            finally:
                with contextlib.suppress(KafkaError):
                    consumer.close(autocommit=False, timeout_ms=5_000)
        except KafkaError as error:
            brokers = ",".join(self._options["bootstrap_servers"])
            problem = f"{error}. {client_log.kafka_cause()}".strip()
            raise VqmonError(f"cannot read {self._topic} from {brokers}: {problem}") from None
        finally:
            with contextlib.suppress(StoreError):
                if self._live:
                    self._live.withdraw(self._open_store)
            self._close_store()

    def _connect(self) -> Any:
        from kafka import KafkaConsumer

        return KafkaConsumer(
            self._topic,
            **self._options,
            group_id=self._table.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=10_000,  # how long a dead worker's partitions stand still
            heartbeat_interval_ms=2_000,
            metadata_max_age_ms=10_000,  # how soon a new topic or partition is noticed
            # Without crc32c, checksums cost three times what validation does. Gzip has its own.
            check_crcs=importlib.util.find_spec("crc32c") is not None,
            max_poll_records=64,
            fetch_max_bytes=8 << 20,
        )

    def _consume(self, consumer: Any, stop: threading.Event, goal: dict[Any, int] | None) -> None:
        _log.info("Reading %s as a member of the group %s.", self._topic, self._table.group)
        active_at = time.monotonic()
        while not stop.is_set():
            lines = self._gather(consumer, stop)
            if self._live:
                self._settings = self._live.look()
                with contextlib.suppress(StoreError):  # tried again in the next round
                    self._live.tell(self._open_store)
            if lines and not self._keep_trying(consumer, lines, stop, is_patient=goal is None):
                return
            if lines or goal:  # the position also moves over a transaction's markers
                self._commit(consumer)
            if lines:
                active_at = time.monotonic()
            if complaint := client_log.kafka_cause():
                warn("kafka", f"the Kafka client reports: {complaint}")
            else:
                with contextlib.suppress(OSError):  # for health checks, which have no port to ask
                    (self._settings.home / "ingest.alive").touch(0o600)
            # The embedded engine admits one process, so give other commands a turn.
            is_due = not lines or time.monotonic() > self._opened_at + _HOLD_EMBEDDED_S
            if is_due and self._store and self._store.kind == "embedded":
                self._close_store()
                stop.wait(0.2)
            if goal is not None:
                if all(
                    (consumer.committed(p, timeout_ms=_COMMIT_MS) or 0) >= goal[p] for p in goal
                ):
                    return
                if time.monotonic() > active_at + _ONCE_PATIENCE_S:
                    raise VqmonError(f"nothing came from Kafka for {_ONCE_PATIENCE_S} s")

    def _end_offsets(self, consumer: Any) -> dict[Any, int]:
        from kafka import TopicPartition

        numbers = consumer.partitions_for_topic(self._topic)
        if not numbers:
            raise VqmonError(f"Kafka has no topic {self._topic}")
        partitions = [TopicPartition(self._topic, number) for number in numbers]
        first, last = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        return {partition: end for partition, end in last.items() if end > first[partition]}

    def _gather(self, consumer: Any, stop: threading.Event) -> list[bytes]:
        from kafka.errors import RetriableError

        lines: list[bytes] = []
        size = 0
        deadline = time.monotonic() + _GATHER_S
        while size < _BATCH_BYTES and time.monotonic() < deadline and not stop.is_set():
            try:
                _join_group(consumer)
                fetched = consumer.poll(timeout_ms=_POLL_MS)
            except RetriableError as error:
                _log.warning("Kafka is not answering: %s", error)
                stop.wait(1)
                continue
            for records in fetched.values():
                for record in records:
                    size += len(value := record.value or b"")
                    lines += _split_message(value)
        return lines

    def _commit(self, consumer: Any) -> None:
        from kafka.errors import AuthorizationError, KafkaError

        try:
            consumer.commit(timeout_ms=_COMMIT_MS)
        except AuthorizationError:
            raise
        except KafkaError as error:
            _log.warning("Could not commit. What is read again still counts once. (%s)", error)

    def _keep_trying(
        self, consumer: Any, lines: list[bytes], stop: threading.Event, is_patient: bool
    ) -> bool:
        backoff = 0.25
        while True:
            try:
                store = self._open_store()
                stored = ingest_around_refusals(store, self._settings, lines, self._origin)
            except StoreError as error:
                if not is_patient:
                    raise
                _log.warning("Cannot store %d lines, and will try again: %s", len(lines), error)
                self._close_store()
                if stop.wait(backoff):
                    return False
                backoff = min(backoff * 2, _MAX_BACKOFF_S)
                if is_about_rows(error) and sum(map(len, lines)) < _BATCH_BYTES:
                    # With more rows, a few bad ones can be told from a faulty store.
                    lines += self._gather(consumer, stop)
            else:
                self.accepted += stored.accepted
                self.rejected += stored.rejected
                return True

    def _open_store(self) -> Store:
        if self._store is None:
            self._store = self._holding.enter_context(open_store(self._settings))
            self._opened_at = time.monotonic()
        return self._store

    def _close_store(self) -> None:
        self._store = None
        self._holding.close()


def _join_group(consumer: Any) -> None:
    """Give a rebalance more time than one poll does.

    If a poll times out in a rejoin that new partitions set off, kafka-python 3.0 never takes up
    the assignment, and the worker would sit idle for good.
    """
    coordinator = getattr(consumer, "_coordinator", None)
    if coordinator is not None:
        if getattr(coordinator, "rejoining", False):
            coordinator.request_rejoin()
        coordinator.poll(timeout_ms=_JOIN_MS)


def _split_message(value: bytes) -> list[bytes]:
    """A message holds JSON Lines, or one event that may be spread over lines."""
    value = value.removeprefix(b"\xef\xbb\xbf").strip()
    if value.startswith((b"{\n", b"{\r\n")) and value.endswith(b"\n}") and b"\n{" not in value:
        return [value]
    return value.split(b"\n") if value else []
