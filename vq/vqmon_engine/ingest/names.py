"""Redacts people's names and street addresses, if `redaction.names` asks for that."""

import hashlib
import re
from pathlib import Path

from vqmon._redaction import RedactionSettings
from vqmon._redaction.escapes import Layer, decode
from vqmon._redaction.redactor import canonical
from vqmon._redaction.spans import Span
from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest.streets import find_addresses
from vqmon_engine.models import hub
from vqmon_engine.models.entities import Entity, EntityModel, load_entity_model
from vqmon_engine.store import StoreError

_PLACEHOLDER = re.compile(r"\[[A-Z_]+\]")
# Between a first name and a surname, or an initial.
_IN_A_NAME = re.compile(r"\.? (?:[A-Z]\.? )?|['’]")
_MOST_KNOWN = 10_000
# By the text's hash: the same system prompt comes with every call.
_known: dict[tuple[EntityModel, bytes], list[Span]] = {}


def without_names(text: str, settings: Settings) -> str:
    options = settings.section("redaction", RedactionSettings)
    allowed = set(map(canonical, options.allow))
    pieces: list[str] = []
    position = 0
    for start, end, kind in find_names(text, model_for(settings)):
        if canonical(text[start:end]) not in allowed:
            pieces += (text[position:start], f"[{kind.upper()}]")
            position = end
    return "".join(pieces) + text[position:]


def model_for(settings: Settings) -> EntityModel:
    name = settings.section("redaction", RedactionSettings).names_model
    folder = settings.folder / Path(name).expanduser()
    try:
        return load_entity_model(folder if folder.is_dir() else hub.locate(name, settings))
    except VqmonError as error:
        # As in an outage of the store, senders keep their events and try again.
        raise StoreError(f"redaction.names is on, so events with text wait: {error}") from None


def find_names(text: str, model: EntityModel) -> list[Span]:
    """Of the kinds `name` and `address`, in order and without overlap."""
    key = model, hashlib.sha256(text.encode(errors="replace")).digest()
    if (spans := _known.get(key)) is None:
        layers: list[Layer] = []
        spans = _find(decode(text, layers), model)
        for layer in reversed(layers):
            spans = layer.restore(spans)
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[key] = spans
    return spans


def _find(text: str, model: EntityModel) -> list[Span]:
    hidden = _PLACEHOLDER.sub(lambda found: "…".ljust(len(found[0])), text)
    entities = [one for one in model(hidden) if _has_letters(hidden, one)]
    spans = [Span(start, end, "address") for start, end in find_addresses(text, entities)]
    spans += [Span(start, end, "name") for start, end, kind in entities if kind == "person"]
    merged: list[Span] = []
    for span in sorted(spans):
        last = merged[-1] if merged else None
        if last and span.start < last.end:
            merged[-1] = Span(last.start, max(last.end, span.end), min(last.kind, span.kind))
        elif last and last.kind == span.kind == "name" and _is_one_name(text, last, span):
            merged[-1] = last._replace(end=span.end)
        else:
            merged.append(span)
    return merged


def _has_letters(text: str, entity: Entity) -> bool:
    return any(map(str.isalpha, text[entity.start : entity.end]))


def _is_one_name(text: str, first: Span, second: Span) -> bool:
    gap = text[first.end : second.start]
    after_an_initial = not text[max(0, first.end - 2) : first.end].isalpha()
    return _IN_A_NAME.fullmatch(gap) is not None and (gap[0] != "." or after_an_initial)
