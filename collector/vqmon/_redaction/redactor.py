"""Runs the finders, and turns what they find into redacted text or flags."""

import functools
from collections.abc import Callable

from vqmon._redaction.addresses import find_emails, find_ipv6
from vqmon._redaction.credentials import find_credentials, find_url_passwords
from vqmon._redaction.numbers import find_numbers
from vqmon._redaction.settings import RedactionSettings
from vqmon._redaction.spans import Span

# Contacts of a business are redacted like any other, but do not count as an incident.
_GENERAL_KIND = {"role_email": "email", "toll_free_phone": "phone"}
# Models often set numbers with these, and each has a plain twin of the same length.
_TYPOGRAPHY = (
    ("\u00a0", " "), ("\u202f", " "), ("\u2009", " "),
    ("\u2010", "-"), ("\u2011", "-"), ("\u2013", "-"),
)  # fmt: skip
_MOST_PASSES = 12
_CONTACTS = ("pii:email", "pii:phone")


def scan(text: str, settings: RedactionSettings | None = None) -> list[str]:
    """The kinds of data in `text`, sorted, such as "pii:email" and "secret:openai_key"."""
    spans = find(text, settings)
    return sorted({span.kind for span in spans}) if spans else []


def redact(text: str, settings: RedactionSettings | None = None) -> tuple[str, list[str]]:
    """`text` with a placeholder such as `[EMAIL]` for each value, and the kinds replaced."""
    kinds: set[str] = set()
    # A replacement can uncover a neighbour, or bring a word such as "phone" within reach of one.
    for _ in range(_MOST_PASSES):
        spans = find(text, settings)
        if not spans:
            break
        pieces: list[str] = []
        position = 0
        for start, end, kind in spans:
            pieces += (text[position:start], placeholder(kind))
            position = end
            kinds.add(kind)
        text = "".join(pieces) + text[position:]
    return text, sorted(kinds)


def flags_for(
    output_text: str | None,
    input_text: str | None,
    settings: RedactionSettings | None = None,
    earlier: Callable[[], str] | None = None,
) -> list[str]:
    """An event's `flags`, as `side:category:kind`. An `echo` is output that the user had typed.

    `earlier` gives the user's earlier turns. It is asked only about a value that the latest lacks.
    """
    output_text, input_text = output_text or "", input_text or ""
    said = find(output_text, settings) if output_text else []
    typed = find(input_text, settings) if input_text else []
    if not said and not typed:
        return []
    flags = {f"input:{span.kind}" for span in typed}
    if not said:
        return sorted(flags)
    values = [(_canonical(output_text[start:end]), kind) for start, end, kind in said]
    known = _values_in(input_text, typed)
    if earlier and any(value not in known for value, _ in values) and (history := earlier()):
        before = find(history, settings)
        known |= _values_in(history, before)
        # Without an input flag of its kind, the engine supposes that a contact may be the user's.
        foreign = {kind for value, kind in values if value not in known and kind in _CONTACTS}
        flags.update(f"input:{span.kind}" for span in before if span.kind in foreign)
    flags.update(f"{'echo' if value in known else 'output'}:{kind}" for value, kind in values)
    return sorted(flags)


def _values_in(text: str, spans: list[Span]) -> set[str]:
    # A bare number is no phone number until the answer formats it as one.
    words = set(text[:100_000].split())
    return set(map(_canonical, words.union(text[start:end] for start, end, _ in spans)))


def placeholder(kind: str) -> str:
    name = kind.partition(":")[2]
    return f"[{_GENERAL_KIND.get(name, name).upper()}]"


def find(text: str, settings: RedactionSettings | None = None) -> list[Span]:
    """Where the values lie, in order and without overlap."""
    if not text.isascii():
        for fancy, plain in _TYPOGRAPHY:
            if fancy in text:
                text = text.replace(fancy, plain)
    data = text.encode("ascii", "replace")  # a byte for each character, so offsets agree
    spans: list[Span] = []
    find_credentials(text, data, spans)
    if "@" in text:
        find_url_passwords(text, spans)
        find_emails(text, spans)
    if ":" in text:
        find_ipv6(text, data, spans)
    find_numbers(text, data, spans)
    if not spans:
        return spans
    settings = settings or _configured()
    spans = _without_overlap(spans)
    if settings.allow or settings.ignore:
        spans = [span for span in spans if not _is_exempt(text, span, settings)]
    return spans


def _without_overlap(spans: list[Span]) -> list[Span]:
    """Overlapping spans become one, so that no part of either is left. A secret names it."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if merged and span.start < merged[-1].end:
            first = merged.pop()
            outranks = span.kind.startswith("secret") and not first.kind.startswith("secret")
            span = Span(first.start, max(first.end, span.end), (span if outranks else first).kind)
        merged.append(span)
    return merged


def _configured() -> RedactionSettings:
    from vqmon import _runtime

    return _runtime.settings().section("redaction", RedactionSettings)


def _is_exempt(text: str, span: Span, settings: RedactionSettings) -> bool:
    value, allowed = text[span.start : span.end], _allowed(settings.allow)
    name = span.kind.partition(":")[2]
    name = _GENERAL_KIND.get(name, name)
    if name == "email" and _canonical(value[value.rfind("@") :]) in allowed:
        return True
    return name in settings.ignore or _canonical(value) in allowed


@functools.lru_cache(maxsize=4)
def _allowed(values: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_canonical, values))


def _canonical(value: str) -> str:
    """The same for two spellings of one value."""
    bare = "".join(filter(str.isalnum, value)).lower()
    if bare.isdigit() and 9 <= len(bare) <= 13:
        return bare[-9:]  # a phone number, with or without its country and trunk prefixes
    return bare
