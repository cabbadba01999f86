"""The execution health that a call's fields show, without its text."""

import functools

from vqmon.fields import CUT_OFF_REASONS, TOOL_CALL_REASONS

_NOT_MEANT_TO_SPEAK = {*TOOL_CALL_REASONS, "error"}


@functools.lru_cache(maxsize=1024)
def of_call(
    reported: tuple[str, ...], status: str, finish_reason: str, is_silent: bool
) -> tuple[str, ...]:
    """`is_silent`: it is known to have given neither output nor a tool call."""
    found, reason = set(reported), finish_reason.lower()
    if reason in CUT_OFF_REASONS:
        found.add("cut_off")
    if "error" in (status, reason):
        found.add("errored")
    # An embedding has no output tokens either, but nor has it a finish reason.
    should_speak = status == "ok" and reason and reason not in _NOT_MEANT_TO_SPEAK
    if is_silent and should_speak and "refused" not in reported:
        found.add("empty")
    return tuple(sorted(found))
