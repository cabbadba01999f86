"""What the SDK and the engine both know of a call's fields.

It is apart from `events`, whose classes an app need not build.
"""

TEXT_FIELDS = ("input_text", "output_text", "system_text", "context_text")
COUNTS = (
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "output_tokens",
    "reasoning_tokens",
)
# Values of `finish_reason`, in lower case, as the providers name them.
CUT_OFF_REASONS = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
)
TOOL_CALL_REASONS = ("tool_calls", "tool_call", "tool_use", "function_call")
