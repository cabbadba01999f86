"""The exporter. A message holds many JSON Lines, since the client's cost is by the message."""

import atexit
import contextlib
import encodings.idna  # noqa: F401  (looking up a host would import it, when a fork may cut in)
import time
from collections.abc import Iterator
from typing import Any

from vqmon.errors import SettingsError, VqmonError
from vqmon.exporting import Exporter, Settings, TooLarge
from vqmon_exporters import client_log
from vqmon_exporters.kafka.connection import connection

_MESSAGE_BYTES = 256 << 10
_REQUEST_TIMEOUT_S = 15
_DELIVERY_TIMEOUT_S = 30


class KafkaExporter(Exporter):
    def __init__(self, url: str, settings: Settings) -> None:
        self._topic, self._options, table = connection(url, settings)
        from kafka import codec

        client_log.capture("kafka")
        self._compression = table.compression
        if not getattr(codec, f"has_{table.compression}")():
            raise SettingsError(
                f"kafka.compression = '{table.compression}' needs its library: "
                f"pip install 'kafka-python[{table.compression}]'"
            )
        self._producer: Any = None

    def send(self, lines: list[bytes]) -> None:
        from kafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError

        try:
            producer = self._producer = self._producer or self._connect()
            receipts = [producer.send(self._topic, message) for message in _messages(lines)]
            deadline = time.monotonic() + _DELIVERY_TIMEOUT_S + 1
            for receipt in receipts:
                receipt.get(timeout=max(deadline - time.monotonic(), 0.01))
        except (MessageSizeTooLargeError, RecordListTooLargeError):
            raise TooLarge from None
        except Exception as error:
            cause = client_log.kafka_cause()
            # A broker that refuses a password may hang up before its reason has been read.
            is_refusal = "Authentication" in cause or "disconnected" in cause
            if is_refusal and "sasl_mechanism" in self._options:
                cause += " Check kafka.username and kafka.password."
            self.close()  # the spool retries, so nothing is to stay queued in here
            if isinstance(error, KafkaError):
                raise VqmonError(f"{error}. {cause}") from error
            raise

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with contextlib.suppress(Exception):
                producer.close(timeout=0)

    def _connect(self) -> Any:
        from kafka import KafkaProducer

        producer = KafkaProducer(
            **self._options,
            acks="all",
            compression_type=self._compression,
            # Event ids already make repeats harmless, and idempotence needs one more permission.
            enable_idempotence=False,
            max_block_ms=10_000,
            max_request_size=4 << 20,
            request_timeout_ms=_REQUEST_TIMEOUT_S * 1000,
            delivery_timeout_ms=_DELIVERY_TIMEOUT_S * 1000,
        )
        # The producer's exit hook would close it before our last flush, and stall a forked child.
        if cleanup := getattr(producer, "_cleanup", None):
            atexit.unregister(cleanup)
        return producer


def _messages(lines: list[bytes]) -> Iterator[bytes]:
    start = size = 0
    for position, line in enumerate(lines):
        if size and size + len(line) > _MESSAGE_BYTES:
            yield b"\n".join(lines[start:position])
            start, size = position, 0
        size += len(line) + 1
    if size:
        yield b"\n".join(lines[start:])
