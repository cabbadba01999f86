"""Finds the generator in a result that has yet to do its work, such as a streaming response."""

import dis
import functools
import re
import threading
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from vqmon._readers.views import fields

_MOST_PARTS = 32
_HOLDERS = re.compile("Stream|Response|Result|Reply|Answer|GeneratorContextManager")
_RESUME = dis.opmap["RESUME"]


def with_stand_ins(result: Any, stand_in: Callable[[Any, Any], Any], frame: Any) -> Any:
    """`result` with a stand-in for each generator in it that has not started, or None if none."""
    kind: type = type(result)
    if issubclass(kind, tuple):
        is_plain = kind is tuple or hasattr(kind, "_fields")
        if not is_plain or len(result) > _MOST_PARTS or not any(map(_is_unstarted, result)):
            return None
        return tuple.__new__(kind, [stand_in(v, frame) if _is_unstarted(v) else v for v in result])
    parts = result if kind is dict else fields(result) if _may_hold(kind) else None
    if not parts or len(parts) > _MOST_PARTS or not any(map(_is_unstarted, parts.values())):
        return None
    if any(issubclass(type(part), threading.Thread) for part in parts.values()):
        return None  # that thread will read the generator, and already has the call's frame
    for name, part in list(parts.items()):
        if _is_unstarted(part):
            if issubclass(kind, dict):
                dict.__setitem__(result, name, stand_in(part, frame))
            else:
                object.__setattr__(result, name, stand_in(part, frame))
    return result


def _may_hold(kind: Any) -> bool:
    try:
        return _is_holder(kind)
    except Exception:  # a class that cannot be hashed, or named
        return False


@functools.lru_cache(maxsize=1024)
def _is_holder(kind: type) -> bool:
    """Only records and responses count: another object may keep a generator that never runs."""
    is_record = hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__pydantic_fields__")
    return is_record or any(_HOLDERS.search(base.__name__) for base in kind.__mro__)


def _is_unstarted(value: Any) -> bool:
    kind = type(value)
    if kind is not GeneratorType and kind is not AsyncGeneratorType:
        return False
    frame = value.gi_frame if kind is GeneratorType else value.ag_frame
    return frame is not None and frame.f_lasti < 2 * frame.f_code.co_code[::2].index(_RESUME)
