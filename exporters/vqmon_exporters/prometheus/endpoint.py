"""Serves /metrics from whichever process of the app gets the port."""

import encodings.idna  # noqa: F401  (looking up a host would import it, when a fork may cut in)
import errno
import os
import threading
import weakref
from wsgiref.simple_server import WSGIServer

from prometheus_client import REGISTRY, CollectorRegistry, start_http_server
from prometheus_client.multiprocess import MultiProcessCollector

from vqmon._delivery.forking import no_fork
from vqmon._runtime import warn
from vqmon_exporters.prometheus.metrics import is_multiprocess

_RETRY_S = 1.0
_servers: weakref.WeakSet[WSGIServer] = weakref.WeakSet()


class Endpoint:
    """Keeps trying, so that another worker takes over when the one that held the port ends."""

    def __init__(self, host: str, port: int) -> None:
        self._registry = REGISTRY
        if is_multiprocess():
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(host, port), name="vqmon metrics", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(timeout=5)

    def _run(self, host: str, port: int) -> None:
        tries = 0
        while not self._closed.wait(_RETRY_S if tries else 0):
            tries += 1
            try:
                with no_fork("exporters"):
                    server, _ = start_http_server(port, host, self._registry)
                    _servers.add(server)
            except OSError as error:
                problem = f"cannot serve metrics on {host}:{port}: {error.strerror}."
                if error.errno != errno.EADDRINUSE:
                    warn("metrics port", problem)
                elif tries > 2 and not is_multiprocess():  # `configure` may hold the port briefly
                    advice = "If the app has several processes, set PROMETHEUS_MULTIPROC_DIR."
                    warn("metrics port", f"{problem} This process's calls are left out. {advice}")
            else:
                self._closed.wait()
                server.shutdown()
                server.server_close()


def _close_inherited() -> None:
    for server in _servers:
        server.socket.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
