"""Keeps client libraries from filling the app's log during an outage."""

import logging
import threading
from collections import deque

_kafka_complaints: deque[str] = deque(maxlen=100)
# Prefixes of our threads' names. The Kafka client names its thread after `client_id`.
_our_threads = {"vqmon", "kafka-io-vqmon"}


def capture(*packages: str, this_thread: bool = False) -> None:
    """Mute what `packages` log on our threads. The app's own clients log as before."""
    if this_thread:
        _our_threads.add(threading.current_thread().name)
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in packages:
            logging.getLogger(name).addFilter(_passes)


def kafka_cause() -> str:
    """The most telling complaint since this was last asked, or nothing.

    The client's exceptions mostly say "timed out". A refused password shows only in its log.
    """
    complaints = _kafka_complaints.copy()
    _kafka_complaints.clear()
    for word in (
        "Authentication",
        "Authorization",
        "SSLError",
        "CERTIFICATE",
        "ConnectionError",
        "DNS",
    ):
        for complaint in reversed(complaints):
            if word in complaint:
                return complaint
    return ""


def _passes(record: logging.LogRecord) -> bool:
    if not (record.threadName or "").startswith(tuple(_our_threads)):
        return True
    if record.levelno >= logging.WARNING and record.name.startswith("kafka"):
        _kafka_complaints.append(record.getMessage()[:300])
    return logging.getLogger("vqmon").level == logging.DEBUG
