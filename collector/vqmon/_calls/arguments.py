"""Finds the prompt and the model among a monitored function's arguments."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from vqmon._calls.tree import Call
from vqmon._readers.prompts import MAX_HELD_CHARS, Prompt, read_request, read_turns

ArgumentReader = Callable[[Call, tuple[Any, ...], dict[str, Any]], None]

_PROMPTS = (
    "question", "query", "user_input", "user_message", "message", "prompt", "messages",
    "contents", "input", "text", "content",
)  # fmt: skip
_NOT_PROMPTS = re.compile(
    r"^(self|cls)$|key|token|secret|passw|credential|auth|user|name|mail|model|url|path|(^|_)id$",
    re.IGNORECASE,
)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_NOWHERE = 10_000


def argument_reader(function: Callable[..., Any]) -> ArgumentReader:
    """Picks the prompt by parameter name, so that a key or a user id is never taken for it."""
    try:
        parameters = inspect.signature(function).parameters
    except Exception:  # some built-ins have no signature
        return _read_keywords
    positions = {
        name: position if parameter.kind in _POSITIONAL else _NOWHERE
        for position, (name, parameter) in enumerate(parameters.items())
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    named = [name for name in _PROMPTS if name in positions]
    others = [name for name in positions if not _NOT_PROMPTS.search(name)]
    if not named and not others:
        return _read_keywords
    name = (named or others)[0]
    position = positions[name]
    has_model, model_position = "model" in positions, positions.get("model", _NOWHERE)
    default_model = parameters["model"].default if has_model else None

    def read(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        value = args[position] if position < len(args) else kwargs.get(name)
        if type(value) is str:
            call.prompt = Prompt(value if len(value) <= MAX_HELD_CHARS else value[:MAX_HELD_CHARS])
        elif type(value) is list or type(value) is tuple:
            try:
                call.prompt = read_turns(value)
            except Exception:  # the app's own values, such as arrays, which are not messages
                call.prompt = None
        if has_model:
            in_args = model_position < len(args)
            model = args[model_position] if in_args else kwargs.get("model", default_model)
            call.model_argument = model if type(model) is str else None

    return read


def _read_keywords(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """For a function that takes `**kwargs`, which are likely a provider's request arguments."""
    if kwargs:
        model = kwargs.get("model", kwargs.get("modelId"))
        call.model_argument = model if type(model) is str else None
        try:
            call.prompt = read_request(kwargs)
        except Exception:
            call.prompt = None
