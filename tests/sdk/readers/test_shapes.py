import dataclasses

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vqmon
from tests.support.providers import ASK, CASES, Provider, chat_chunks, chat_reply, subset
from vqmon._readers import detection


def returned(captured, value):
    assert vqmon.monitor(lambda: value)() is value
    return captured.calls[-1]


def streamed(captured, values):
    assert list(vqmon.monitor(lambda: iter(values))()) == values
    return captured.calls[-1]


@pytest.mark.parametrize("through_client", [False, True])
@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (
            {"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36},
            {"cache_read_tokens": 64},
        ),
        ({"prompt_tokens_details": None}, {"cache_read_tokens": None}),
        ({"cached_tokens": 10}, {"cache_read_tokens": 10}),
        (
            {
                "cache_read_input_tokens": 20,
                "cache_creation_input_tokens": 30,
                "prompt_tokens_details": {
                    "cached_tokens": 20,
                    "cache_creation_token_details": {"ephemeral_1h_input_tokens": 25},
                },
            },
            {"cache_read_tokens": 20, "cache_write_tokens": 30, "cache_write_1h_tokens": 25},
        ),
    ],
    ids=["deepseek", "vllm", "moonshot", "litellm"],
)
def test_compatible_servers(captured, usage, expected, through_client):
    reply = chat_reply(tokens=(100, 5))
    reply["usage"] |= usage
    if through_client:
        reply = Provider(reply).openai().chat.completions.create(model="m", messages=ASK)
    assert subset(returned(captured, reply), input_tokens=100, output_tokens=5, **expected)


def test_groq_puts_a_streams_usage_under_its_own_key(captured):
    chunks = chat_chunks(tokens=None)
    chunks[-1]["x_groq"] = {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    with vqmon.monitor():
        list(
            Provider(chunks).openai().chat.completions.create(model="m", messages=ASK, stream=True)
        )
    assert subset(captured.calls[0], input_tokens=7, output_tokens=3)


def test_a_groq_stream_that_stopped_early_is_an_error(captured):
    chunks = chat_chunks(tokens=None)
    chunks[-1]["x_groq"] = {"error": "over_capacity"}
    assert subset(streamed(captured, chunks), status="error", error_type="APIError")


@pytest.mark.parametrize(("total", "output"), [(151, 119), (41, 9)])
def test_reasoning_is_added_to_a_responses_output_if_the_total_says_so(captured, total, output):
    usage = {"input_tokens": 32, "output_tokens": 9, "total_tokens": total}
    usage["output_tokens_details"] = {"reasoning_tokens": 110 if total == 151 else 4}
    reply = {"object": "response", "status": "completed", "model": "grok", "usage": usage}
    assert subset(returned(captured, reply), input_tokens=32, output_tokens=output)


def test_azures_filter_chunks_belong_to_the_stream_and_are_no_first_token(captured):
    blank = {"id": "", "model": "", "object": ""}
    first = {**blank, "choices": [], "prompt_filter_results": []}
    verdict = {"index": 0, "finish_reason": "content_filter", "content_filter_results": {}}
    assert "ttft_s" not in streamed(captured, [first])
    chunks = [first, *chat_chunks(tokens=None)[:-1], {**blank, "choices": [verdict]}]
    call = streamed(captured, chunks)
    assert subset(call, kind="llm", finish_reason="content_filter", model=chunks[1]["model"])


def test_bedrocks_cited_text_is_output(captured):
    content = [{"text": "It says: "}, {"citationsContent": {"content": [{"text": "rain."}]}}]
    reply = {"output": {"message": {"content": content}}, "stopReason": "end_turn"}
    reply["usage"] = {"inputTokens": 9, "outputTokens": 4}
    assert subset(returned(captured, reply), output_text="It says: rain.")


def test_vllms_running_usage_is_not_added_up(captured):
    chunks = chat_chunks(tokens=None)
    for number, chunk in enumerate(chunks):
        chunk["usage"] = {"prompt_tokens": 7, "completion_tokens": number}
    assert subset(streamed(captured, chunks), input_tokens=7, output_tokens=4)


def test_langchain_messages_and_their_chunks(captured):
    message = {
        "type": "ai",
        "content": [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Oslo."}],
        "response_metadata": {"model_name": "claude-x", "stop_reason": "end_turn"},
        "tool_calls": [{"name": "weather", "args": {}}],
        "usage_metadata": {
            "input_tokens": 50,
            "output_tokens": 9,
            "input_token_details": {"cache_read": 30, "cache_creation": 10},
            "output_token_details": {"reasoning": 4},
        },
    }
    counts = {"input_tokens": 50, "cache_read_tokens": 30, "cache_write_tokens": 10}
    call = returned(captured, message)
    assert subset(call, model="claude-x", output_text="Oslo.", tool_calls=["weather"], **counts)

    def chunk(text, **usage):
        return {"type": "AIMessageChunk", "content": text, "response_metadata": {}} | {
            "usage_metadata": usage
        }

    chunks = [chunk("", input_tokens=8, output_tokens=1), chunk("Hi"), chunk("!", output_tokens=2)]
    assert subset(streamed(captured, chunks), input_tokens=8, output_tokens=3, output_text="Hi!")


def test_boto3s_stream_lies_inside_a_dict(captured):
    class EventStream:
        def __iter__(self):
            yield from CASES["bedrock-stream-metadata-last"]["events"]

    @vqmon.monitor
    def converse_stream(**request):
        return {"ResponseMetadata": {}, "stream": EventStream()}

    messages = [{"role": "user", "content": [{"text": "Rain?"}]}]
    response = converse_stream(modelId="nova", messages=messages, system=[{"text": "Be dry."}])
    assert len(list(response["stream"])) == 6
    (call,) = captured.calls
    assert subset(call, model="nova", provider="aws", input_tokens=2065)
    assert subset(call, input_text="Rain?", system_text="Be dry.")


def test_a_generator_of_several_streams_has_a_request_for_each(captured):
    events = CASES["ollama-stream-final-counts"]["events"]
    streamed(captured, [*events, {"step": "again"}, *events])
    assert [call.get("input_tokens") for call in captured.calls] == [None, 27, 27]


def test_tool_calls_refusals_logprobs_and_health(captured):
    def call_of(name):
        return returned(captured, CASES[name]["body"])

    assert subset(call_of("openai-chat-tool-call-only"), tool_calls=["tide"], health=[], flags=[])
    assert subset(call_of("openai-chat-refusal"), health=["refused"], output_chars=0)
    assert subset(call_of("responses-incomplete-all-reasoning"), health=["cut_off", "empty"])
    assert subset(call_of("embeddings-input-only"), health=None, output_chars=None)
    reply = chat_reply()
    reply["choices"][0]["logprobs"] = {"content": [{"logprob": -0.5}, {"logprob": -1.5}]}
    assert subset(returned(captured, reply), logprob_mean=-1.0, output_chars=7)


@pytest.mark.parametrize(
    "value",
    [
        {"choices": ["red", "green"]},
        {"candidates": [{"name": "Ada"}]},
        {"type": "message", "text": "Hi"},
        {"model": "Golf", "done": True},
        {"stopReason": "red light"},
        {"usage": "vqmon serve"},
        [chat_reply()],
        42,
    ],
)
def test_an_apps_own_value_is_not_taken_for_a_reply(captured, value):
    assert subset(returned(captured, value), kind="function", model=None, input_tokens=None)


@pytest.fixture
def own_readers(monkeypatch):
    monkeypatch.setattr(detection, "_user_readers", [])


@dataclasses.dataclass
class Piece:
    text: str
    used: int


def test_a_registered_reader(captured, own_readers):
    @vqmon.register_reader
    def read_piece(value):
        if isinstance(value, Piece):
            return {"model": "own", "output_text": value.text, "output_tokens": value.used}

    assert subset(returned(captured, Piece("A", 2)), kind="llm", model="own", output_tokens=2)
    assert subset(
        streamed(captured, [Piece("A", 1), Piece("B", 2)]), output_text="AB", output_tokens=2
    )
    assert subset(returned(captured, chat_reply()), input_tokens=14)


@pytest.mark.parametrize("reader", [lambda value: 1 / 0, lambda value: {"tokens": 1}])
def test_a_broken_reader_is_counted_and_passed_over(captured, own_readers, expected_errors, reader):
    vqmon.register_reader(reader)
    assert subset(returned(captured, chat_reply()), input_tokens=14)
    expected_errors.add("registered reader")


JUNK = st.sampled_from(
    [None, True, -1, 2**70, 1.5, float("nan"), "", "x", "\ud800", [], [None], [[]], {}, {"a": 1}]
)


def damaged(data, value):
    """`value` with one place in it replaced by junk."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        key = data.draw(
            st.sampled_from(list(value if isinstance(value, dict) else range(len(value))))
        )
        copy = value.copy()
        copy[key] = damaged(data, value[key])
        return copy
    return data.draw(JUNK)


@settings(max_examples=600, suppress_health_check=list(HealthCheck))
@given(data=st.data(), name=st.sampled_from(list(CASES)))
def test_malformed_replies_cause_no_error(captured, data, name):
    """The fixtures check that there is no internal error, and that each event is valid."""
    case = CASES[name]
    if case["stream"]:
        events = [
            damaged(data, event) if data.draw(st.booleans()) else event for event in case["events"]
        ]
        assert list(vqmon.monitor(lambda: iter(events))()) == events
    else:
        body = damaged(data, damaged(data, case["body"]))
        assert vqmon.monitor(lambda: body)() is body
