"""Whether a reply came out whole. It says nothing about whether the reply is right."""

import msgspec

from vqmon.fields import CUT_OFF_REASONS

_PROBE_CHARS = 24
_LONGEST_LOOP_CHARS = 1_000
_LEAST_REPEATS = 4
_LEAST_LOOPED_CHARS = 240
_skim_json = msgspec.json.Decoder(msgspec.Raw).decode  # checks the syntax and builds nothing


def output_health(
    text: str | None, *, finish_reason: str | None, wants_json: bool, has_tool_calls: bool
) -> list[str]:
    """Which of `cut_off`, `empty`, `repeating` and `bad_json` apply. None is text not seen."""
    problems = []
    if finish_reason and finish_reason.lower() in CUT_OFF_REASONS:
        problems.append("cut_off")
    if text is None:
        return problems
    if not text or text.isspace():
        return problems if has_tool_calls else [*problems, "empty"]
    if len(text) >= _LEAST_LOOPED_CHARS and _repeats_itself(text):
        problems.append("repeating")
    if wants_json and not has_tool_calls and not is_json(text):
        problems.append("bad_json")
    return problems


def is_json(text: str) -> bool:
    try:
        _skim_json(text.encode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _repeats_itself(text: str) -> bool:
    size = len(text)
    # A loop that the model got out of counts only if it is half of the reply: tables repeat too.
    return _loops(text, size, _LEAST_LOOPED_CHARS) or _loops(
        text, size * 3 // 4, max(_LEAST_LOOPED_CHARS, size // 2)
    )


def _loops(text: str, end: int, least_chars: int) -> bool:
    """Whether one passage, over and over, leads up to `end`."""
    start = end - _PROBE_CHARS
    probe, earliest, found = text[start:end], max(0, start - _LONGEST_LOOP_CHARS), start
    for _ in range(4):  # the probe may also occur within the passage
        found = text.rfind(probe, earliest, found + _PROBE_CHARS - 1)
        if found < 0:
            break
        period = start - found
        first = end - max(least_chars, _LEAST_REPEATS * period)
        if first >= 0 and text[first : end - period] == text[first + period : end]:
            return True
    return False
