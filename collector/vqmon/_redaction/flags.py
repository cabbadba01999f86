"""Says what kinds of data a call's text holds, and whose they are. No value is kept."""

import functools
from collections.abc import Callable

from vqmon._redaction.escapes import plain
from vqmon._redaction.redactor import canonical, find
from vqmon._redaction.settings import RedactionSettings
from vqmon._redaction.spans import Pattern, Span

_CONTACTS = ("pii:email", "pii:phone")
_CONTACT_ENDINGS = ("email", "phone")
_MOST_SHARED = 10_000
_WORD = Pattern(r"[^\s\"',;<>\[\]{}|]+")


def flags_for(
    output_text: str | None,
    input_text: str | None,
    settings: RedactionSettings | None = None,
    earlier: Callable[[], str] | None = None,
    sources: Callable[[], str] | None = None,
    shared: set[str] | None = None,
) -> list[str]:
    """An event's `flags`, as `side:category:kind`. An `echo` is output that the user had typed.

    An `output` flag gets a `lookalike` flag beside it if all its values are placeholders or chance
    matches, or a `quoted` flag if the others are contacts that the app gave to the model.

    `earlier` gives the user's earlier turns, and `sources` the system prompt and the context. They
    are asked only about a value that nothing else explains. `shared` holds the contacts that other
    calls of the same tree were given, and gains those of this one.
    """
    output_text, input_text = output_text or "", input_text or ""
    said = find(output_text, settings) if output_text else []
    typed = find(input_text, settings) if input_text else []
    if not said and not typed:
        return []
    flags = {f"input:{span.kind}" for span in typed}
    shared = set() if shared is None or len(shared) > _MOST_SHARED else shared
    shared.update(_value(input_text, span) for span in typed if _is_contact(span))
    if not said:
        return sorted(flags)
    values = {span: _value(output_text, span) for span in said}
    known = _values_in(input_text, typed)
    if earlier and not known.issuperset(values.values()) and (history := earlier()):
        before = find(history, settings)
        known |= _values_in(history, before)
        # Without an input flag of its kind, the engine supposes that a contact may be the user's.
        others = {span.kind for span, value in values.items() if value not in known}
        flags.update(f"input:{s.kind}" for s in before if s.kind in others and s.kind in _CONTACTS)
    foreign = [span for span in said if values[span] not in known]
    flags.update(f"{'echo' if values[s] in known else 'output'}:{s.kind}" for s in said)
    shared.update(values[span] for span in said if values[span] in known and _is_contact(span))
    if foreign:
        flags |= _excuses(output_text, foreign, _Sources(sources, settings), shared)
    return sorted(flags)


class _Sources:
    """What the app gave to the model, read once if at all."""

    def __init__(self, read: Callable[[], str] | None, settings: RedactionSettings | None) -> None:
        self._read, self._settings = read, settings

    @functools.cached_property
    def _text(self) -> str:
        return plain(self._read()) if self._read else ""

    @functools.cached_property
    def _digits(self) -> bytes:
        return self._text.encode("ascii", "replace").translate(None, b" -.()/")

    @functools.cached_property
    def _values(self) -> set[str]:
        return {_value(self._text, span) for span in find(self._text, self._settings)}

    def has_text(self, text: str) -> bool:
        return text in self._text

    def has_contact(self, value: str) -> bool:
        # A source may hold a number in any grouping, and with no word that marks it.
        return value in self._values or (value.isdigit() and value.encode() in self._digits)


def _excuses(text: str, spans: list[Span], sources: _Sources, shared: set[str]) -> set[str]:
    from vqmon._redaction.lookalikes import lookalikes  # most processes never need it

    nobodys = lookalikes(text, spans, sources.has_text)
    quoted, leaked = set(), set()
    for span in spans:
        if span in nobodys or span.kind in leaked:
            continue
        value = _value(text, span)
        if _is_contact(span) and (value in shared or sources.has_contact(value)):
            quoted.add(span.kind)
            shared.add(value)
        else:
            leaked.add(span.kind)
    kinds = {span.kind for span in spans} - leaked
    return {f"{'quoted' if kind in quoted else 'lookalike'}:{kind}" for kind in kinds}


def _is_contact(span: Span) -> bool:
    return span.kind.endswith(_CONTACT_ENDINGS)


def _value(text: str, span: Span) -> str:
    return canonical(plain(text[span.start : span.end]))


def _values_in(text: str, spans: list[Span]) -> set[str]:
    # A bare number is no phone number until the answer formats it as one.
    start = plain(text[:100_000])
    words = {*start.split(), *_WORD.re.findall(start)}
    return {*map(canonical, words), *(_value(text, span) for span in spans)}
