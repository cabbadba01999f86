"""An app that knows nothing of vqmon, traced by a real instrumentation of the OpenAI client.

Run as `python traced_app.py opentelemetry|openinference BASE_URL OTLP_URL`.
"""

import contextlib
import json
import sys

import httpx2
import openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = "gpt-4o-2024-08-06"
USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 200,
    "total_tokens": 1200,
    "prompt_tokens_details": {"cached_tokens": 400},
}
REPLY = "Write to jo.miller@acme-corp.io."


def answer(request):
    body = json.loads(request.content)
    if body["model"] == "broken":
        return httpx2.Response(400, json={"error": {"message": "no such model"}})
    name = "streamed" if body.get("stream") else "whole"
    head = {"id": f"chatcmpl-{name}", "created": 1, "model": MODEL}
    message = {"role": "assistant", "content": REPLY}
    if not body.get("stream"):
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        whole = {**head, "object": "chat.completion", "choices": choices, "usage": USAGE}
        return httpx2.Response(200, json=whole)
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": "stop"}]},
        {"choices": [], "usage": USAGE},
    ]
    events = [json.dumps({**head, "object": "chat.completion.chunk", **c}) for c in chunks]
    text = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def main(instrumentation, base_url, otlp_url):
    provider = TracerProvider(resource=Resource({"service.name": "traced-shop"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(otlp_url)))
    trace.set_tracer_provider(provider)
    if instrumentation == "opentelemetry":
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
    else:
        from openinference.instrumentation.openai import OpenAIInstrumentor
    OpenAIInstrumentor().instrument()

    # No request leaves the process, whatever the URL.
    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    chat = openai.OpenAI(api_key="none", base_url=base_url, http_client=http).chat.completions
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi"},
        {"role": "user", "content": "Whom do I write to?"},
    ]
    with trace.get_tracer("web").start_as_current_span("POST /chat"):
        chat.create(model="gpt-4o", messages=messages, temperature=0.5)
        options = {"stream": True, "stream_options": {"include_usage": True}}
        list(chat.create(model="gpt-4o", messages=messages, **options))
        with contextlib.suppress(openai.BadRequestError):
            chat.create(model="broken", messages=messages)
    provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
