"""The `[capture]` and `[keep_text]` tables."""

from pydantic import Field

from vqmon.settings import Section


class CaptureSettings(Section):
    clients: bool = True
    ask_stream_usage: bool = False
    # Four texts of this many characters, at up to six bytes each in JSON, fit in one event.
    max_text_chars: int = Field(default=8000, ge=100, le=40_000)


class KeepTextSettings(Section):
    """The app reads only `hold_hours`, where 0 is off. The engine reads the other fields."""

    hold_hours: float = Field(default=0, ge=0, le=14 * 24)
    score_below: float = Field(default=0.5, ge=0, le=1)
    failed: bool = True
    flagged: bool = True
    cost_above_usd: float = Field(default=1.0, ge=0)
