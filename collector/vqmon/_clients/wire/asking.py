"""Takes from a request's body what it asks for."""

import re
from typing import Any

from vqmon._clients.wire.framing import parse
from vqmon._readers.views import Fields

_FORM_FIELD = re.compile(
    rb'; name="(\w{1,40})"\r\n(?:Content-[^\r\n]{1,200}\r\n){0,3}\r\n(.{0,32000}?)\r\n--', re.DOTALL
)
_FORM_EDGE = 64_000  # a form's text fields come before or after its file
_OPTIONS = ("generationConfig", "inferenceConfig", "options", "parameters")
_SYNONYMS = {
    "systemInstruction": "system_instruction",
    "preamble": "system",
    "message": "input",
    "texts": "input",
    "inputs": "input",
    "inputText": "input",
    "query": "input",
    "maxTokens": "max_tokens",
    "maxOutputTokens": "max_tokens",
    "num_predict": "max_tokens",
    "topP": "top_p",
    "topK": "top_k",
    "candidateCount": "n",
    "responseMimeType": "response_mime_type",
}
_FOREIGN = frozenset((*_OPTIONS, *_SYNONYMS))


def read_body(content: Any) -> Fields:
    """The members of a JSON body, or a form's fields. A file or a generator is left unread."""
    if isinstance(content, bytes) and content.startswith(b"--"):
        found = _FORM_FIELD.findall(content[:_FORM_EDGE] + content[_FORM_EDGE:][-_FORM_EDGE:])
        return {name.decode(): value.decode(errors="replace") for name, value in found}
    if isinstance(content, bytes | bytearray | str):
        content = parse(content)
    return content if type(content) is dict else {}


def in_usual_words(body: Fields) -> Fields:
    """The body with its keys renamed to those that `read_request` knows."""
    if _FOREIGN.isdisjoint(body):
        return body
    flat = dict(body)
    for name in _OPTIONS:
        if type(options := body.get(name)) is dict:
            flat |= options
    return {_SYNONYMS.get(name, name): value for name, value in flat.items()}
