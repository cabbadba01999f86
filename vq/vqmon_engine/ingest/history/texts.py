"""Finds the prompt and the reply in what another tool logged, with the SDK's readers."""

import contextlib
from typing import Any

from vqmon._calls.text import CUT_MARK, without_binary
from vqmon._calls.values import label
from vqmon._readers import detection, prompts
from vqmon._readers.reading import Reading
from vqmon_engine.ingest.json_text import as_text

_MOST_CHARS = 40_000  # four such texts fit in one event


def text_fields(asked: Any, said: Any) -> dict[str, Any]:
    """What has no known shape is kept as JSON."""
    prompt, reply = _prompt(asked), _reply(said)
    is_read = bool(reply.parts or reply.tool_calls or reply.textless)
    answer, arguments = reply.tool_texts(prompt.forces_tool)
    texts = {
        "input_text": prompt.input,
        "output_text": "".join(reply.parts) + answer if is_read else _text_if_any(said),
        "system_text": prompt.system,
        "context_text": "\n".join(filter(None, (arguments, prompt.context))),
    }
    return {name: _cut(text) for name, text in texts.items() if text} | {
        "finish_reason": label(reply.finish_reason),
        "tool_calls": list(filter(None, map(label, reply.tool_calls or ()))) or None,
    }


def _prompt(asked: Any) -> prompts.Prompt:
    prompt = prompts.Prompt()
    with contextlib.suppress(Exception):  # the readers expect a request that a provider took
        match asked:
            case {"role": _} | [{"role": _} | {"type": "human" | "system"}, *_]:
                prompt = prompts.read_turns(asked)
            case {"messages": [*_]} | {"contents": _} | {"model": _}:
                prompt = prompts.read_request(asked)
    return prompt if prompt.input or prompt.context else prompts.Prompt(_text_if_any(asked))


def _reply(said: Any) -> Reading:
    reading = Reading()
    match said:
        case [{"role": _} as message]:
            return _reply(message)
        case {"content": {"parts": _}}:
            said = {"candidates": [said]}
        case {"role": _, "parts": _}:
            said = {"candidates": [{"content": said}]}
        case {"role": _, "content": [*_]}:
            said = {"type": "message", "usage": {}} | said
        case {"role": _} | {"content": str()} if said.keys() & {"role", "type"} or len(said) == 1:
            said = {"choices": [{"index": 0, "message": said}]}
    with contextlib.suppress(Exception):
        detection.read(reading, said)
    return reading


def _text_if_any(value: Any) -> str | None:
    return None if value is None or value in ({}, []) else as_text(value)


def _cut(text: str) -> str:
    text = without_binary(text)
    if len(text) <= _MOST_CHARS:
        return text
    # Cut between two words, since redaction would not recognise half a secret.
    return text[: max(text.rfind(gap, 0, _MOST_CHARS) for gap in ' \n"') + 1] + CUT_MARK
