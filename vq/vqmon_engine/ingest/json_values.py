"""Splits a JSON array, or indented objects one after another, without holding the whole file."""

import codecs
import json
import re
from collections.abc import Iterator

from vqmon_engine.ingest.textfiles import MAX_LINE_BYTES, TextFile

_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")
_WRAPPER = re.compile(r'\s*\{\s*"(?:events|calls|data|rows|records)"\s*:\s*(?=\[\s*[{\]])')
_ARRAY = re.compile(r"\s*\[\s*([{\]]|$)")
_INDENTED = re.compile(r'\s*\{\s*[\r\n]\s*"')
_parse = json.JSONDecoder().raw_decode


def is_document(head: str) -> bool:
    """Whether a file that starts so holds JSON that is not one event a line."""
    return any(pattern.match(head) for pattern in (_ARRAY, _WRAPPER, _INDENTED))


def values(file: TextFile) -> Iterator[tuple[int, bytes]]:
    """The line and the text of each event. Text that does not parse comes as a value too."""
    chunks = codecs.iterdecode(file.chunks(), "utf-8", "surrogateescape")
    text, line, ended = next(chunks, ""), 1, False
    wrapper = _WRAPPER.match(text)
    position, counted, indent = wrapper.end() if wrapper else 0, 0, ""
    while True:
        while not ended and len(text) - position < MAX_LINE_BYTES:
            more = next(chunks, "")
            text, position, counted = text[counted:] + more, position - counted, 0
            ended = not more
        gap = _BETWEEN.match(text, position)
        assert gap
        start = gap.end()
        line += text.count("\n", counted, start)
        counted = position = start
        _, has_break, last = gap[0].rpartition("\n")
        indent = last if has_break and not last.strip() else indent
        if start == len(text) and not ended:
            continue
        if start == len(text) or (wrapper and "]" in gap[0] and text[start] in '}"'):
            return
        try:
            position = _parse(text, start)[1]
        except (ValueError, RecursionError):
            # Go on at the next object that stands where this one does.
            following = re.compile(rf"\n{indent}(?=\{{)|(?<=\}}), ?(?=\{{)").search(text, start)
            position = following.start() if following else len(text)
        yield line, text[start:position].encode(errors="surrogateescape")
