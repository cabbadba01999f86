"""From a provider's reply, as JSON off the wire, to the dollars on its price page."""

import json

import pytest

import vqmon
import vqmon.testing
from tests.support.prices import TOKENS, at_least, exact, price
from tests.support.providers import ASK, Provider, chat_chunks, chat_reply
from vqmon._readers import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    llamacpp,
    mistral,
    openai,
    openai_media,
    terms,
)
from vqmon._readers.reading import Reading
from vqmon.events import decode
from vqmon.fields import COUNTS


def read(reader, *events, reading=None):
    reading = reading or Reading()
    for event in events:
        reader(reading, json.loads(json.dumps(event)))
    return reading


def bill(provider, model, reader, *events, reading=None):
    found = read(reader, *events, reading=reading)
    counts = {name: getattr(found, name) for name in COUNTS} | {"input_tokens": found.total_input()}
    return price(
        provider=provider,
        model=found.model or model,
        request_model=model,
        service_tier=found.service_tier or "",
        usage=found.usage or {},
        billing=found.billing or {},
        usage_gap=found.usage_gap or "",
        **counts,
    )


def message(model, content=(), **usage):
    return {"type": "message", "model": model, "content": content, "usage": TOKENS | usage}


def step(kind, prompt, output, **more):
    return {"type": kind, "input_tokens": prompt, "output_tokens": output, **more}


def claude(model, **parts):
    return bill("anthropic", model, anthropic.read_messages, message(model, **parts))


def response(*output, **more):
    reply = {"object": "response", "status": "completed", "usage": TOKENS, "output": output}
    return bill("openai", "gpt-5", openai.read_responses, reply | more)


def generation(model, usage=(), **candidate):
    counts = {"promptTokenCount": 10_000, "candidatesTokenCount": 1_000, **dict(usage)}
    reply = {"modelVersion": model, "usageMetadata": counts, "candidates": [candidate]}
    return bill("google", model, gemini.read_generation, reply)


def by_modality(**counts):
    return [{"modality": name, "tokenCount": count} for name, count in counts.items()]


def events_of(function):
    vqmon.configure()
    with vqmon.testing.capture() as captured:
        vqmon.monitor(function)()
    vqmon.configure(disabled=True)
    for event in captured.calls:
        decode(json.dumps(event).encode())
    return captured.calls


def test_anthropics_hosted_tools():
    tools = {"web_search_requests": 5, "web_fetch_requests": 2}
    code = [{"type": "server_tool_use", "name": "bash_code_execution"}]
    assert claude("claude-haiku-4-5", server_tool_use=tools, content=code) == exact(65_000)
    assert claude("claude-haiku-4-5", content=code) == (
        at_least(15_000, "no rate for code_executions")
    )
    # Neither the discount nor the premium is on the fee.
    found = claude("claude-opus-5", server_tool_use=tools, service_tier="batch", inference_geo="us")
    assert found == exact(37_500 * 1.1 + 50_000)


def test_each_iteration_is_billed_at_its_own_models_rates():
    own = step("message", 10_000, 1_000)
    advice = step("advisor_message", 2_000, 400, model="claude-opus-5")
    assert claude("claude-haiku-4-5", iterations=[own, advice]) == exact(15_000 + 20_000)
    assert claude("claude-haiku-4-5", iterations=[own, advice | {"model": "new"}]) == (
        at_least(15_000, "new: unknown model")
    )
    served = step("fallback_message", 10_000, 1_000, model="claude-haiku-4-5")
    declined = step("message", 2_000, 400, model="claude-opus-5")
    assert claude("claude-opus-5", iterations=[declined, served]) == exact(15_000 + 20_000)
    assert claude("claude-opus-5", iterations=[declined | {"output_tokens": 0}, served]) == (
        at_least(15_000, "a declined attempt may be billed", "partial_usage")
    )


def test_a_compaction_counts_once_and_does_not_make_a_long_context():
    usage = {"output_tokens": 1_000}
    usage["iterations"] = [step("compaction", 195_000, 3_000), step("message", 10_000, 1_000)]
    start = {"type": "message_start", "message": message("claude-sonnet-4-5", output_tokens=1)}
    delta = {"type": "message_delta", "usage": usage}
    assert read(anthropic.read_messages, start, delta, delta).totals() == (205_000, 4_000)
    found = bill("anthropic", "claude-sonnet-4-5", anthropic.read_messages, start, delta)
    assert found == exact(205_000 * 3 + 4_000 * 15)


def test_openais_hosted_tools():
    search = {"type": "web_search_call", "action": {"type": "search"}}
    opened = {"type": "web_search_call", "action": {"type": "open_page"}}
    assert response(search, opened, search, {"type": "file_search_call"}) == exact(45_000)
    assert response(search, tool_usage={"web_search": {"num_requests": 3}}) == exact(52_500)
    assert response({"type": "code_interpreter_call"}) == (
        at_least(22_500, "no rate for code_executions")
    )
    drawn = {"type": "image_generation_call"}
    assert response(drawn) == at_least(22_500, "no rate for images")
    used = {"input_tokens": 300, "input_tokens_details": {"image_tokens": 200}}
    tools = [{"type": "image_generation", "model": "gpt-image-2"}]
    found = response(drawn, tools=tools, tool_usage={"image_gen": used | {"output_tokens": 1_000}})
    assert found == exact(22_500 + 100 * 5 + 200 * 8 + 1_000 * 30)


def test_realtime_has_rates_for_cached_audio():
    inputs = {"text_tokens": 400, "audio_tokens": 600, "cached_tokens": 500}
    inputs["cached_tokens_details"] = {"text_tokens": 300, "audio_tokens": 200}
    usage = {"input_tokens": 1_000, "output_tokens": 100, "input_token_details": inputs}
    usage["output_token_details"] = {"text_tokens": 20, "audio_tokens": 80}
    done = {"type": "response.done", "response": {"status": "completed", "usage": usage}}
    begun = {"type": "session.created", "session": {"model": "gpt-realtime-mini"}}
    assert bill("openai", "", openai_media.read_realtime, begun, done) == exact(
        100 * 0.6 + 300 * 0.06 + 400 * 10 + 200 * 0.3 + 20 * 2.4 + 80 * 20
    )


def test_images_transcripts_speech_and_pages():
    inputs = {"text_tokens": 50, "image_tokens": 300}
    usage = {"input_tokens": 350, "output_tokens": 4_000, "input_tokens_details": inputs}
    assert bill("openai", "gpt-image-1.5", openai_media.read_images, {"usage": usage}) == (
        exact(50 * 5 + 300 * 8 + 4_000 * 32)
    )
    transcribe = openai_media.read_transcription
    heard = {"text": "Hi", "usage": {"type": "duration", "seconds": 90}}
    assert bill("openai", "whisper-1", transcribe, heard) == exact(9_000)
    assert bill("openai", "whisper-1", transcribe, {"text": "Hi"}) == (None, "", "no usage")
    assert bill("groq", "whisper-large-v3", transcribe, {"duration": 2}) == exact(111_000 / 360)
    usage = {"input_tokens": 100, "output_tokens": 10, "input_token_details": {"audio_tokens": 90}}
    assert bill("openai", "gpt-4o-transcribe", transcribe, {"usage": usage}) == exact(665)
    usage = {"prompt_audio_seconds": 600, "prompt_tokens": 4, "completion_tokens": 900}
    assert bill("mistral", "voxtral-mini-2602", transcribe, {"usage": usage}) == exact(30_000)

    def speak(model, *events):
        terms.note_speech(reading := Reading(), {"input": "é" * 200})
        return bill("openai", model, openai_media.read_speech, *events, reading=reading)

    assert speak("tts-1") == exact(3_000)
    assert speak("gpt-4o-mini-tts") == (None, "", "no usage")
    assert speak("gpt-4o-mini-tts", {"usage": TOKENS}) == exact(18_000)

    pages = {"pages": [{"markdown": "# Hi"}], "usage_info": {"pages_processed": 3}}
    assert bill("mistral", "mistral-ocr-2512", mistral.read_ocr, pages) == exact(6_000)
    pages["document_annotation"] = "{}"
    assert bill("mistral", "mistral-ocr-2512", mistral.read_ocr, pages) == exact(9_000)


def test_geminis_modalities_tiers_and_grounding():
    usage = {"promptTokensDetails": by_modality(TEXT=1_000, IMAGE=1_000, AUDIO=8_000)}
    usage |= {"cachedContentTokenCount": 5_000, "cacheTokensDetails": by_modality(AUDIO=5_000)}
    assert generation("gemini-3-flash-preview", usage) == exact(
        2_000 * 0.5 + 3_000 * 1 + 5_000 * 0.1 + 3_000
    )
    drawn = {"candidatesTokensDetails": by_modality(IMAGE=900)}
    assert generation("gemini-2.5-flash-image", drawn) == exact(3_000 + 250 + 27_000)
    assert generation("gemini-2.5-flash", {"trafficType": "ON_DEMAND_FLEX"}) == exact(2_750)
    grounding = {"webSearchQueries": ["a", "b", "b", ""]}
    assert generation("gemini-2.5-flash", groundingMetadata=grounding) == exact(5_500 + 35_000)
    assert generation("gemini-3-flash-preview", groundingMetadata=grounding) == exact(36_000)

    usage = {"total_input_tokens": 10_000, "total_output_tokens": 900, "total_thought_tokens": 100}
    usage["grounding_tool_count"] = [{"type": "google_search", "count": 2}]
    stream = [
        {"event_type": "step.delta", "delta": {"type": "text", "text": "Oslo."}},
        {"event_type": "interaction.completed", "interaction": {"usage": usage}},
    ]
    assert read(gemini.read_interaction, *stream).parts == ["Oslo."]
    assert bill("google", "gemini-3-flash-preview", gemini.read_interaction, *stream) == (
        exact(36_000)
    )


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([{"inputTextTokenCount": 7, "results": [{"tokenCount": 3, "outputText": "Hi"}]}], "Hi"),
        ([{"generation": "Hi", "prompt_token_count": 7, "generation_token_count": 3}], "Hi"),
        ([{"outputs": [{"text": "Hi", "stop_reason": "stop"}]}], "Hi"),
        ([chat_reply("Hi", (7, 3))], "Hi"),
        ([message("m", [{"type": "text", "text": "Hi"}], input_tokens=7, output_tokens=3)], "Hi"),
        ([{"contentBlockDelta": {"delta": {"text": "Hi"}}}, {"messageStop": {}}], "Hi"),
    ],
)
def test_each_family_on_invoke_model(events, expected):
    headers = {"x-amzn-bedrock-input-token-count": "7", "x-amzn-bedrock-output-token-count": "3"}
    bedrock.read_headers(whole := Reading(), headers)
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 3}}
    for found in (
        read(bedrock.read_invocation, *events, reading=whole),
        read(bedrock.read_invocation, *events[:-1], events[-1] | metrics),
    ):
        assert (found.totals(), "".join(found.parts), found.provider) == ((7, 3), expected, "aws")


def test_cohere_is_read_by_its_billed_units():
    usage = {"billed_units": TOKENS, "tokens": {"input_tokens": 10_500, "output_tokens": 1_010}}
    whole = {"message": {"content": [{"type": "text", "text": "Hi"}]}, "usage": usage}
    delta = {"type": "content-delta", "delta": {"message": {"content": {"text": "Hi"}}}}
    old = {"event_type": "stream-end", "response": {"text": "Hi", "meta": usage}}
    for events in (
        [whole],
        [delta, {"type": "message-end", "delta": {"usage": usage}}],
        [{"event_type": "text-generation", "text": "Hi"}, old],
    ):
        assert read(cohere.read_cohere, *events).parts == ["Hi"]
        assert bill("cohere", "command-a-03-2025", cohere.read_cohere, *events) == exact(35_000)


def test_llama_cpp_counts_in_its_timings():
    timings = {"cache_n": 30, "prompt_n": 7, "predicted_n": 3}
    chunks = chat_chunks(tokens=None)
    chunks[-1]["timings"] = timings
    create = Provider(chunks).openai().chat.completions.create
    (event,) = events_of(lambda: list(create(model="m", messages=ASK, stream=True)))
    assert [event[f"{n}_tokens"] for n in ("input", "cache_read", "output")] == [37, 30, 3]
    assert read(llamacpp.read_completion, {"stop": True, "timings": timings}).totals() == (37, 3)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"cost": 0.01, "is_byok": False, "cost_details": {"upstream_inference_cost": 9}}, 0.01),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": 0, "is_byok": False}, 0),
        ({"cost": 0}, None),
        ({"cost": 3, "currency": "CNY"}, None),
        ({"cost": -1}, None),
        ({"cost": {"total_cost": 0.0056}}, 0.0056),
        ({"cost_in_usd_ticks": 25_000_000}, 0.0025),
    ],
)
def test_a_charge_that_the_reply_states(usage, expected):
    reply = chat_reply()
    reply["usage"] |= usage
    create = Provider(reply).openai().chat.completions.create
    (event,) = events_of(lambda: create(model="m", messages=ASK))
    assert event.get("cost_usd") == expected


def test_the_event_has_what_the_request_and_the_sdks_objects_say():
    reply = chat_reply(tokens=(1_000, 1_000), model="gpt-audio-mini")
    reply["usage"] |= {"prompt_tokens_details": {"audio_tokens": 900, "cached_tokens": 0}}
    reply["usage"] |= {"completion_tokens_details": {"audio_tokens": 800}}
    create = Provider(reply, reply | {"service_tier": "default"}).openai().chat.completions.create
    _, asked, told = events_of(
        lambda: [create(model="m", messages=ASK, service_tier="priority") for _ in range(2)]
    )
    assert asked["usage"] == {"input_audio_tokens": 900, "output_audio_tokens": 800}
    assert (asked["service_tier"], told["service_tier"]) == ("priority", "default")

    slow = message("claude-opus-5", speed="standard", inference_geo="us") | {"id": "m"}
    send = Provider(slow).anthropic().beta.messages.create
    (event,) = events_of(lambda: send(model="m", messages=ASK, max_tokens=9, speed="fast"))
    assert event["billing"] == {"region": "us"}


def test_a_refused_request_is_not_billed_for_what_it_asked():
    def search():
        with pytest.raises(Exception, match="400"):
            Provider(400).openai().chat.completions.create(
                model="m", messages=ASK, web_search_options={}
            )

    (event,) = events_of(search)
    assert (event["status"], event.get("usage")) == ("error", None)


def test_a_reply_from_langchains_cache_is_free():
    cached = {"type": "ai", "content": "Hi", "response_metadata": {"model_name": "gpt-4o"}}
    (event,) = events_of(lambda: cached | {"usage_metadata": TOKENS | {"total_cost": 0}})
    assert (event["cost_usd"], event["input_tokens"], event["output_tokens"]) == (0, 0, 0)
