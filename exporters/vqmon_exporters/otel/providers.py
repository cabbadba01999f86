"""Finds the app's OpenTelemetry providers, and stands in for those that it lacks."""

import time
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qs, urlsplit

from opentelemetry import logs, metrics, trace

from vqmon.exporting import Settings
from vqmon_exporters.otel import names

_GLOBALS = {
    "traces": trace.get_tracer_provider,
    "metrics": metrics.get_meter_provider,
    "logs": logs.get_logger_provider,
}


class Providers:
    def __init__(self, url: str, settings: Settings) -> None:
        parts = urlsplit(url)
        scheme = "https" if parse_qs(parts.query).get("tls") == ["true"] else "http"
        self._collector = parts.netloc and f"{scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._resource = {
            keys[0]: value
            for field, keys in names.RESOURCE_FIELDS.items()
            if (value := getattr(settings, field))
        }
        self.scope = ("vqmon", version("vqmon"))
        self._own: dict[str, Any] = {}
        self._used: dict[str, Any] = {}
        # Import the SDK now: a fork waits for imports only while an exporter is being constructed.
        self.get("traces")
        self.get("metrics")

    def get(self, signal: str) -> Any:
        """Looked up anew each time, since the app may set its providers after its first call."""
        provider = _GLOBALS[signal]()
        # Make our own provider only if the URL names a collector or the app has no tracing. An app
        # with tracing has chosen what it exports, and where.
        if self._collector or (_is_unset(provider) and _is_unset(_GLOBALS["traces"]())):
            if signal not in self._own:
                endpoint = f"{self._collector}/v1/{signal}" if self._collector else None
                self._own[signal] = _make(signal, endpoint, self._resource)
            provider = self._own[signal]
        self._used[signal] = provider
        return provider

    def flush(self, timeout: float) -> bool:
        results: list[object] = []
        deadline = time.monotonic() + timeout
        for provider in self._used.values():
            if hasattr(provider, "force_flush"):
                left_ms = max(1, int((deadline - time.monotonic()) * 1000))
                results.append(provider.force_flush(left_ms))
        return False not in results

    def close(self) -> None:
        while self._own:
            self._own.popitem()[1].shutdown()


def _is_unset(provider: object) -> bool:
    return "Proxy" in type(provider).__name__


def _make(signal: str, endpoint: str | None, attributes: dict[str, str]) -> Any:
    """Without an endpoint, the OTEL_EXPORTER_OTLP_* variables decide.

    A short script gets here while it exits, when no thread pool can be used. `Resource.create`
    uses one, and so does importing the SDK's logs, which is why each signal imports its own.
    """
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    resource = Resource({"service.name": "unknown_service", **attributes})
    resource = resource.merge(OTELResourceDetector().detect())
    if signal == "traces":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        return tracers
    if signal == "metrics":
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

        reader = PeriodicExportingMetricReader(OTLPMetricExporter(endpoint))
        return MeterProvider([reader], resource, shutdown_on_exit=False)
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

    loggers = LoggerProvider(resource, shutdown_on_exit=False)
    loggers.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(endpoint)))
    return loggers
