"""Prometheus metrics from the app: in its own registry, and on a port if the URL names one."""

from typing import Any

from vqmon._delivery.forking import no_fork
from vqmon.errors import missing_extra
from vqmon.exporting import InProcessExporter, Settings
from vqmon_exporters.settings import PrometheusSettings
from vqmon_exporters.urls import split_url

__all__ = ["PrometheusExporter"]

_DEFAULT_PORT = 9464


class PrometheusExporter(InProcessExporter):
    def __init__(self, url: str, settings: Settings) -> None:
        try:
            from vqmon_exporters.prometheus.endpoint import Endpoint
            from vqmon_exporters.prometheus.metrics import shared_metrics
        except ImportError:
            raise missing_extra("prometheus", "Exporting to Prometheus") from None
        self._limit = settings.section("prometheus", PrometheusSettings).max_label_sets
        self._metrics = shared_metrics()
        self._endpoint = None
        if url.partition("://")[2].strip("/"):
            parts = split_url(url, "prometheus, or prometheus://127.0.0.1:9464")
            self._endpoint = Endpoint(parts.hostname or "", parts.port or _DEFAULT_PORT)

    def export(self, events: list[dict[str, Any]]) -> None:
        # A child forked while prometheus_client holds a lock would hang, on the app's metrics too.
        with no_fork("exporters"):
            self._metrics.record(events, self._limit)

    def close(self) -> None:
        if self._endpoint:
            self._endpoint.close()
