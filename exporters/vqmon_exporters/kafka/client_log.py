"""Keeps kafka-python from filling the app's log during an outage, and remembers what it said.

Its exceptions mostly say "timed out". The cause, such as a refused password, is only in its log.
"""

import logging
import threading
from collections import deque

_complaints: deque[str] = deque(maxlen=8)
# How their names start. The client names its own after `client_id`.
_our_threads = {"vqmon", "kafka-io-vqmon"}


def capture(*, this_thread: bool = False) -> None:
    """The app's own Kafka clients log as before."""
    if this_thread:
        _our_threads.add(threading.current_thread().name)
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == "kafka":
            logging.getLogger(name).addFilter(_passes)


def cause() -> str:
    """The most telling complaint since this was last asked, or nothing."""
    complaints = _complaints.copy()
    _complaints.clear()
    for word in ("Authentication", "Authorization", "SSL", "Error", ""):
        for complaint in reversed(complaints):
            if word in complaint and "Timeout" not in complaint:
                return complaint
    return ""


def _passes(record: logging.LogRecord) -> bool:
    if not (record.threadName or "").startswith(tuple(_our_threads)):
        return True
    if record.levelno >= logging.WARNING:
        _complaints.append(record.getMessage()[:300])
    return logging.getLogger("vqmon").isEnabledFor(logging.DEBUG)
