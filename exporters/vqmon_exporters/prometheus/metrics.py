"""The metrics, and which events move them."""

import functools
import math
import os
from collections import defaultdict
from typing import Any, TypeGuard

from prometheus_client import Counter, Histogram

_OTHER = "other"
_LABEL_CHARS = 100
_CALL = ("app", "name", "model")
_STATUSES = ("ok", "error", "cancelled", "abandoned")
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
_TOKENS = {
    "input_tokens": "Input tokens, with cache reads and writes",
    "cache_read_tokens": "Input tokens read from the provider's cache",
    "cache_write_tokens": "Input tokens written to the provider's cache",
    "output_tokens": "Output tokens, with reasoning",
    "reasoning_tokens": "Output tokens spent on reasoning",
}

_Labels = tuple[str, ...]
_Sums = defaultdict[tuple[Counter, _Labels], float]


class Metrics:
    """Counters and histograms only, as those add up over processes."""

    def __init__(self) -> None:
        self._all: list[Counter | Histogram] = []
        self._known: defaultdict[str, set[_Labels]] = defaultdict(set)
        self._calls = self._counter("calls", "Root calls", *_CALL, "status")
        self._tokens = {
            field: self._counter(field, text, *_CALL) for field, text in _TOKENS.items()
        }
        self._flags = self._counter("flagged_calls", "Calls flagged by the scan", "app", "flag")
        self._ratings = self._counter(
            "ratings", "Scores given; 0.5 up is success", "name", "outcome"
        )
        self._energy = self._counter("gpu_energy_joules", "GPU energy, without PUE", "pool")
        self._drops = self._counter("dropped_events", "Events lost to all destinations", "reason")
        self._duration = self._histogram("call_duration_seconds", "Duration of root calls")
        self._ttft = self._histogram("ttft_seconds", "Time to the first token of root calls")

    def record(self, events: list[dict[str, Any]], limit: int) -> None:
        sums: _Sums = defaultdict(float)
        for event in events:
            kind = event.get("type")
            if kind == "call":
                self._call(event, sums, limit)
            elif kind == "feedback" and _is_amount(score := event.get("score")):
                if not event.get("versus_call_id"):  # a preference is no rating
                    name = self._bounded("feedback", limit, event.get("name"))
                    sums[self._ratings, (*name, "success" if score >= 0.5 else "failure")] += 1
            elif kind == "gpu" and _is_amount(joules := event.get("energy_j")):
                sums[self._energy, self._bounded("pool", limit, event.get("pool"))] += joules
            elif kind == "drop" and _is_amount(count := event.get("count")):
                sums[self._drops, self._bounded("reason", limit, event.get("reason"))] += count
        for (counter, labels), amount in sums.items():
            counter.labels(*labels).inc(amount)

    def clear(self) -> None:
        self._known.clear()
        for metric in self._all:
            metric.clear()

    def _call(self, event: dict[str, Any], sums: _Sums, limit: int) -> None:
        get = event.get
        app = get("app") or "default"
        labels = self._bounded(
            "call", limit, app, get("name"), get("model") or get("request_model")
        )
        for field, counter in self._tokens.items():
            if _is_amount(tokens := get(field)):
                sums[counter, labels] += tokens
        if flags := get("flags"):
            for flag in {flag.rpartition(":")[0] or flag for flag in flags}:
                sums[self._flags, self._bounded("flag", limit, app, flag)] += 1
        if get("parent_id"):
            return
        status = get("status") or "ok"
        sums[self._calls, (*labels, status if status in _STATUSES else _OTHER)] += 1
        if _is_amount(seconds := get("duration_s")):
            self._duration.labels(*labels).observe(seconds)
        if _is_amount(seconds := get("ttft_s")):
            self._ttft.labels(*labels).observe(seconds)

    def _bounded(self, family: str, limit: int, *values: object) -> _Labels:
        labels = tuple([str(value or "")[:_LABEL_CHARS] for value in values])
        known = self._known[family]
        if labels not in known:
            if len(known) >= limit:
                return (_OTHER,) * len(labels)
            known.add(labels)
        return labels

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        self._all.append(counter := Counter(f"vqmon_app_{name}", text, labels))
        return counter

    def _histogram(self, name: str, text: str) -> Histogram:
        self._all.append(histogram := Histogram(f"vqmon_app_{name}", text, _CALL, buckets=_SECONDS))
        return histogram


def _is_amount(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and 0 <= value < math.inf


def is_multiprocess() -> bool:
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ


@functools.cache
def shared_metrics() -> Metrics:
    """One set for the process, so that counters run on through `configure`."""
    metrics = Metrics()
    if hasattr(os, "register_at_fork") and not is_multiprocess():  # that mode resets by itself
        os.register_at_fork(after_in_child=metrics.clear)
    return metrics
