"""Runs the finders, and puts placeholders where they found something."""

import functools

from vqmon._redaction.addresses import find_emails, find_ipv6
from vqmon._redaction.credentials import find_credentials, find_url_passwords
from vqmon._redaction.escapes import Layer, decode, plain
from vqmon._redaction.numbers import find_numbers
from vqmon._redaction.settings import RedactionSettings
from vqmon._redaction.spans import Span

# Contacts of a business are redacted like any other, but do not count as an incident.
_GENERAL_KIND = {"role_email": "email", "toll_free_phone": "phone"}
_MOST_PASSES = 12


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


def placeholder(kind: str) -> str:
    name = kind.partition(":")[2]
    return f"[{_GENERAL_KIND.get(name, name).upper()}]"


def find(text: str, settings: RedactionSettings | None = None) -> list[Span]:
    """Where the values lie, in order and without overlap."""
    layers: list[Layer] = []
    decoded = decode(text, layers)
    data = decoded.encode("ascii", "replace")  # a byte for each character, so offsets agree
    spans: list[Span] = []
    find_credentials(decoded, data, spans)
    if "@" in decoded:
        find_url_passwords(decoded, spans)
        find_emails(decoded, spans)
    if ":" in decoded:
        find_ipv6(decoded, data, spans)
    find_numbers(decoded, data, spans)
    while layers:
        layer = layers.pop()
        spans = spans and layer.restore(spans)
        if layer.is_of_urls:
            spans += _secrets_as_written("".join(layer.before))
    if not spans:
        return spans
    settings = settings or _configured()
    spans = _without_overlap(spans)
    if settings.allow or settings.ignore:
        spans = [span for span in spans if not _is_exempt(text, span, settings)]
    return spans


def _secrets_as_written(text: str) -> list[Span]:
    """A secret may have a "+" or "%2F" of its own, at which decoding would split it."""
    spans: list[Span] = []
    find_credentials(text, text.encode("ascii", "replace"), spans)
    spans = [span for span in spans if "%20" not in text[span.start : span.end]]
    find_url_passwords(text, spans)
    return spans


def _without_overlap(spans: list[Span]) -> list[Span]:
    """Merges overlapping spans, so that no part of either is left. A secret's kind wins."""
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
    value, allowed = plain(text[span.start : span.end]), _allowed(settings.allow)
    name = span.kind.partition(":")[2]
    name = _GENERAL_KIND.get(name, name)
    if name == "email" and canonical(value[value.rfind("@") :]) in allowed:
        return True
    return name in settings.ignore or canonical(value) in allowed


@functools.lru_cache(maxsize=4)
def _allowed(values: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(canonical, values))


def canonical(value: str) -> str:
    """The same for two spellings of one value."""
    bare = "".join(filter(str.isalnum, value)).lower()
    if bare.isdigit() and 9 <= len(bare) <= 13:
        return bare[-9:]  # a phone number, with or without its country and trunk prefixes
    return bare
