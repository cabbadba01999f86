"""Finds the app's OpenTelemetry providers, and stands in for those that it lacks."""

import time
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qs, urlsplit

from opentelemetry import _logs, metrics, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from vqmon.exporting import Settings
from vqmon_exporters.otel import names

_GLOBALS = {
    "traces": trace.get_tracer_provider,
    "metrics": metrics.get_meter_provider,
    "logs": _logs.get_logger_provider,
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

    def get(self, signal: str) -> Any:
        """Looked up anew each time, since the app may set its providers after its first call."""
        provider = _GLOBALS[signal]()
        if self._collector or "Proxy" in type(provider).__name__:
            # An app that traces has chosen its signals, and no other address is ours to try.
            is_traced = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
            if self._collector or not is_traced:
                if signal not in self._own:
                    self._own[signal] = self._make(signal)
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

    def _make(self, signal: str) -> Any:
        # Without an endpoint, the OTEL_EXPORTER_OTLP_* variables decide.
        endpoint = f"{self._collector}/v1/{signal}" if self._collector else None
        resource = Resource.create(self._resource)
        if signal == "metrics":
            reader = PeriodicExportingMetricReader(OTLPMetricExporter(endpoint))
            return MeterProvider([reader], resource, shutdown_on_exit=False)
        if signal == "logs":
            logs = LoggerProvider(resource, shutdown_on_exit=False)
            logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(endpoint)))
            return logs
        traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        return traces
