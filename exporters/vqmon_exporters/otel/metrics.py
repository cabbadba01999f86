"""The GenAI client metrics."""

from typing import Any

from vqmon_exporters.otel import attributes, names
from vqmon_exporters.otel.providers import Providers

# The bounds that the conventions advise.
_SECONDS = [0.01 * 2**step for step in range(14)]
_TOKENS = [4**step for step in range(14)]


class Metrics:
    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self._provider: object = None

    def record(self, calls: list[dict[str, Any]]) -> None:
        for call in filter(attributes.is_request, calls):
            self._follow_provider()
            labels = attributes.labels(call)
            self._duration.record(call.get("request_duration_s", call["duration_s"]), labels)
            if "ttft_s" in call:
                # `ttft_s` runs from the function's start, and this metric from the request's.
                wait = call["ttft_s"] - call.get("request_offset_s", 0)
                self._first_chunk.record(wait if wait >= 0 else call["ttft_s"], labels)
            for side in ("input", "output"):
                if (count := call.get(f"{side}_tokens")) is not None:
                    self._tokens.record(count, labels | {names.TOKEN_TYPE: side})

    def _follow_provider(self) -> None:
        provider = self._providers.get("metrics")
        if provider is self._provider:
            return
        meter = provider.get_meter(*self._providers.scope)

        def histogram(name: str, unit: str, description: str, bounds: list[Any]) -> Any:
            return meter.create_histogram(
                name, unit, description, explicit_bucket_boundaries_advisory=bounds
            )

        self._duration = histogram(names.DURATION_METRIC, "s", "Request duration", _SECONDS)
        self._first_chunk = histogram(names.FIRST_CHUNK_METRIC, "s", "Wait for output", _SECONDS)
        self._tokens = histogram(names.TOKEN_METRIC, "{token}", "Tokens used", _TOKENS)
        self._provider = provider
