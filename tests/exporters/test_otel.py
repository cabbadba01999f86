import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.delivery import until
from tests.support.events import GPT4O, T0, call, feedback
from tests.support.serving import run_python, serving
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_exporters.otel import OtelExporter, providers

REQUEST = {
    "kind": "llm",
    "request_model": "gpt-4o",
    "endpoint": "api.openai.com:443",
    "response_id": "r1",
    "input_tokens": 1000,
    "cache_write_tokens": 100,
    "output_tokens": 200,
    "ttft_s": None,
    "user": "ann",
    "input_text": "rhubarb?",
    "output_text": "rhubarb!",
    **GPT4O,
}


@pytest.fixture
def app(monkeypatch):
    """An app's own providers. OpenTelemetry's globals could not be taken back after a test."""

    class App:
        spans, logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
        metrics = InMemoryMetricReader()

    tracers, loggers, meters = TracerProvider(), LoggerProvider(), MeterProvider([App.metrics])
    tracers.add_span_processor(SimpleSpanProcessor(App.spans))
    loggers.add_log_record_processor(SimpleLogRecordProcessor(App.logs))
    found = {"traces": lambda: tracers, "logs": lambda: loggers, "metrics": lambda: meters}
    monkeypatch.setattr(providers, "_GLOBALS", found)
    return App


def test_a_tree_keeps_its_shape_though_children_end_first(app, settings):
    exporter = OtelExporter("otel", settings)
    ids = {"trace_id": "ab" * 16, "span_id": "cd" * 8}
    root = call(kind="function", duration_s=2.5, status="error", **ids)
    exporter.export([call(parent_id=root["id"], **REQUEST, **ids)])
    exporter.export([root])
    outer, inner = app.spans.get_finished_spans()
    assert (outer.name, inner.name) == ("invoke_workflow answer", "chat gpt-4o")
    assert (outer.parent.span_id, inner.parent.span_id) == (
        int("cd" * 8, 16),
        outer.context.span_id,
    )
    assert inner.context.trace_id == int("ab" * 16, 16)
    assert (outer.start_time, outer.end_time) == (T0 * 10**9, T0 * 10**9 + 2_500_000_000)
    assert (outer.status.status_code, inner.kind) == (trace.StatusCode.ERROR, trace.SpanKind.CLIENT)
    expected = {
        "gen_ai.provider.name": "openai",
        "gen_ai.response.model": "gpt-4o-2024-08-06",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.cache_write.input_tokens": 100,
        "server.address": "api.openai.com",
        "server.port": 443,
    }
    assert {key: inner.attributes[key] for key in expected} == expected
    assert "rhubarb" not in inner.to_json()


def test_flush_sends_calls_whose_parent_is_still_running(app):
    exporter = OtelExporter("otel", load_settings({"otel": {"include_text": True}}))
    exporter.export([call(parent_id="running", **REQUEST)])
    assert exporter.flush(1)
    (span,) = app.spans.get_finished_spans()
    (message,) = json.loads(span.attributes["gen_ai.input.messages"])
    assert message == {"role": "user", "parts": [{"type": "text", "content": "rhubarb?"}]}


def test_metrics_and_evaluation_events(app, settings):
    request = call(**REQUEST, request_duration_s=0.75)
    rating = feedback(call_id=request["id"], name="thumbs", score=1, value_usd=4.0)
    OtelExporter("otel", settings).export([request, call(kind="function"), rating])
    (scope,) = app.metrics.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    tokens = {p.attributes["gen_ai.token.type"]: p.sum for p in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 1000, "output": 200}
    (duration,) = points["gen_ai.client.operation.duration"]
    assert (duration.count, duration.sum, duration.explicit_bounds[0]) == (1, 0.75, 0.01)
    assert "user.id" not in duration.attributes

    record = app.logs.get_finished_logs()[0].log_record
    assert record.event_name == "gen_ai.evaluation.result"
    assert record.span_id == app.spans.get_finished_spans()[0].context.span_id
    assert dict(record.attributes) == {
        "gen_ai.evaluation.name": "thumbs",
        "gen_ai.evaluation.score.value": 1.0,
        "gen_ai.response.id": "r1",
        "vqmon.call_id": request["id"],
        "vqmon.value_usd": 4.0,
    }


def test_the_wait_for_a_first_chunk_leaves_out_the_work_before_the_request(app, settings):
    request = call(**REQUEST | {"ttft_s": 0.75}, request_offset_s=0.5, request_duration_s=0.5)
    OtelExporter("otel", settings).export([request])
    (scope,) = app.metrics.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    assert [p.sum for p in points["gen_ai.client.operation.time_to_first_chunk"]] == [0.25]


@pytest.fixture(autouse=True)
def time_to_exit(monkeypatch):
    """A short script imports OpenTelemetry while it exits, which a busy machine makes slow."""
    monkeypatch.setenv("VQMON_SPOOL__EXIT_TIMEOUT_S", "60")


APP = """
import vqmon

@vqmon.monitor(app="shop")
def answer():
    vqmon.record(provider="openai", model="gpt-4o-2024-08-06", input_tokens=1000, output_tokens=200)
"""
TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

provider = TracerProvider()
lines = ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\\n")
provider.add_span_processor(BatchSpanProcessor(lines))
trace.set_tracer_provider(provider)
with trace.get_tracer("web").start_as_current_span("request"):
    answer()
"""


def test_a_call_joins_the_apps_trace_without_a_flush():
    result = run_python("-c", APP + TRACED, VQMON_EXPORT="otel")
    spans = {span["name"]: span for span in map(json.loads, result.stdout.splitlines())}
    assert spans["chat gpt-4o-2024-08-06"]["parent_id"] == spans["request"]["context"]["span_id"]
    assert result.stderr == ""


def test_our_own_spans_come_back_whole_and_count_once():
    calling = """
with vqmon.context(user="ann", segment="de", tags={"plan": "pro"}):
    answer()
print(vqmon.last_call_id())"""
    with serving() as client, open_store(load_settings()) as store:
        url = f"otel://{client.base_url.netloc.decode()}"
        runs = [run_python("-c", APP + calling, VQMON_EXPORT=to) for to in (url, f"local,{url}")]
        ids = [run.stdout.strip() for run in runs]
        until(lambda: store.value("SELECT count() FROM raw_calls") == 3)
        until(lambda: store.column("SELECT cost_usd FROM calls") == [0.0045] * 2)
        assert store.rows("SELECT id, app, name, user, segment, tags FROM calls ORDER BY ts") == [
            {"id": id_, "app": "shop", "name": "answer", "user": "ann", "segment": "de"}
            | {"tags": {"plan": "pro"}}
            for id_ in ids
        ]
