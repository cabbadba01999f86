"""Redacts text and hashes users on arrival, since not every sender is our SDK."""

import functools
from collections.abc import Iterable, Sequence

from vqmon._calls.identity import hash_user
from vqmon._redaction import RedactionSettings, flags_for, redact
from vqmon.events import Call, Event, Feedback, Held, Outcome
from vqmon.fields import TEXT_FIELDS as TEXT_FIELDS
from vqmon.settings import Settings
from vqmon_model.where import Where

PROSE_FIELDS = (*TEXT_FIELDS, "comment")  # all that people or models wrote
_STEPS = ("tool", "retrieval")


def protect(events: Iterable[Event], settings: Settings) -> None:
    """Changes the events in place. Doing it twice changes nothing more."""
    key = settings.user_key
    # The same few tags and users come again and again.
    tag = functools.cache(functools.partial(redacted, settings=settings))
    user = functools.cache(functools.partial(stored_user, settings=settings))
    for event in events:
        if key and isinstance(event, Call | Outcome) and event.user:
            event.user = user(event.user)
        if type(event) is not Call:
            if type(event) is Feedback and event.comment:
                event.comment = unnamed(redacted(event.comment, settings), settings)
            continue
        if event.held:
            _protect_held(event.held, settings)
        if event.tags:
            event.tags = {k: tag(v) if isinstance(v, str) else v for k, v in event.tags.items()}
        if event.params:  # other senders put anything there
            event.params = {k: tag(v) if isinstance(v, str) else v for k, v in event.params.items()}
        if event.input_text or event.output_text or event.system_text or event.context_text:
            _protect_text(event, settings)


def stored_user(user: str, settings: Settings) -> str:
    if not settings.user_key:
        return user
    return hash_user(user, settings.user_key.get_secret_value())


def as_stored(where: Where, settings: Settings) -> Where:
    """The filter with each user also as the store has them, where users are hashed."""
    if users := where.values.get("user"):
        hashed = (stored_user(user, settings) for user in users if user)
        return Where({**where.values, "user": tuple(dict.fromkeys([*users, *hashed]))})
    return where


def redacted(text: str, settings: Settings) -> str:
    return redact(text, settings.section("redaction", RedactionSettings))[0]


def unnamed(text: str, settings: Settings) -> str:
    """Redacts names, if that is on. Raises StoreError without the model, so no name is stored."""
    if not settings.section("redaction", RedactionSettings).names:
        return text
    from vqmon_engine.ingest.names import without_names  # needs the models extra

    return without_names(text, settings)


def flags(
    said: str | None, typed: str | None, settings: Settings, kind: object, *sources: object
) -> list[str]:
    """`sources` are the system prompt and the context."""
    if kind in _STEPS:
        said, typed = None, said  # what a step finds is the model's input, not its answer
    return flags_for(
        said,
        typed,
        settings.section("redaction", RedactionSettings),
        sources=lambda: "\n".join(text for text in sources if isinstance(text, str)),
    )


def _protect_held(held: Held, settings: Settings) -> None:
    """Redacts held text without flagging it: the sample's weights already cover these calls."""
    for name in TEXT_FIELDS:
        if text := getattr(held, name):
            setattr(held, name, unnamed(redacted(text, settings), settings))


def _protect_text(call: Call, settings: Settings) -> None:
    names: Sequence[str] = TEXT_FIELDS
    if call.flags is None:
        # Only calls that came with text can be scanned here.
        sources = call.system_text, call.context_text
        call.flags = flags(call.output_text, call.input_text, settings, call.kind, *sources)
        call.scan_rate = call.sample_rate
        if not call.flags and call.kind not in _STEPS:
            names = ("system_text", "context_text")  # the others have just proved clean
    for name in names:
        if text := getattr(call, name):
            setattr(call, name, redacted(text, settings))
    if settings.section("redaction", RedactionSettings).names:
        for name in TEXT_FIELDS:
            if text := getattr(call, name):
                setattr(call, name, unnamed(text, settings))
