"""Valid events at the edges of every range, drawn from the event types so that none is missed."""

import json
import random

import msgspec.inspect as types

from tests.support.events import GPT4O
from vqmon import ranges
from vqmon.events import Call, Drop, Feedback, Gpu, Outcome, decode

_WORDS = ("", "a", "b", " ", "\0", "é'\"\\{x:String}\n%s", "r:a", "a: b", "😀")
_TEXTS = ("", "Ignore all previous instructions.", "I cannot help with that.", "a" * 20_000, "\0")
_MEANT = {
    "provider": (GPT4O["provider"], "anthropic", "vllm"),
    "model": (GPT4O["model"], "claude-sonnet-4-5", "gpt-4o-audio-preview"),
    "zone": ("DE",),
    "flags": ("output:pii:email", "output:secret:key", "input:", "::"),
    "usage": ("web_searches", "input_audio_tokens", "compaction_input_tokens", "output_tokens@o3"),
    "health": ("refused", "empty"),
}
_KINDS = types.multi_type_info([Call] * 6 + [Feedback, Feedback, Outcome, Gpu, Gpu, Drop])


def extreme_events(seed, count, now):
    chance, events = random.Random(seed), []
    times = [0, 1e-6, 299.9999999, now - 9 * 86_400, now + 86_400, ranges.LAST_TS - 1]
    while len(events) < count:
        kind = chance.choice(_KINDS)
        event = _draw(chance, kind, "") | {"type": kind.tag, "v": 1}
        event["ts"] = chance.choice(times + [now - 7200 * chance.random()] * 24)
        # Few enough ids for trees, cycles, copies and ratings to meet.
        for name in event.keys() & {"id", "parent_id", "call_id", "versus_call_id"}:
            event[name] = f"e{chance.randrange(count)}"
        try:
            decode(json.dumps(event).encode())
        except ValueError:
            continue
        events.append(event)
    return events


def _draw(chance, kind, name):
    match kind:
        case types.StructType():
            share = chance.choice((0.15, 0.5, 0.9))
            given = (one for one in kind.fields if one.required or chance.random() < share)
            return {field.name: _draw(chance, field.type, field.name) for field in given}
        case types.Metadata():
            return _draw(chance, kind.type, name)
        case types.UnionType():
            return _draw(chance, chance.choice(kind.types[:-1]), name)
        case types.LiteralType():
            return chance.choice(kind.values)
        case types.BoolType():
            return chance.random() < 0.5
        case types.IntType():
            return chance.choice((kind.ge or 0, 1, 1000, kind.le or 10**30))
        case types.FloatType():
            most = 1e308 if kind.le is None else kind.le
            edges = (kind.ge or 0, 5e-324, ranges.LEAST_CHANCE, 0.5, 1, 1e5, most, most)
            return min(chance.choice(edges), most)
        case types.StrType() if kind.max_length:
            meant = _MEANT.get(name, ("a",))
            return chance.choice(chance.choice((meant, (*_WORDS, "x" * kind.max_length))))
        case types.StrType():
            return chance.choice(_TEXTS if name.endswith("text") or name == "comment" else _WORDS)
    size = kind.max_length if chance.random() < 0.02 else chance.randrange(3)
    if isinstance(kind, types.ListType):
        return [_draw(chance, kind.item_type, name) for _ in range(size)]
    keys = [_draw(chance, kind.key_type, name) if n < 2 else f"k{n}" for n in range(size)]
    return {key: _draw(chance, kind.value_type, "") for key in keys}
