"""From JSON text to values, and from values to text."""

import json
from typing import Any

import msgspec


def load_json(text: bytes | str) -> Any:
    """Also takes the NaN and the halved emoji that Python and JavaScript write."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        try:
            value = json.loads(text if isinstance(text, str) else text.decode())
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except UnicodeDecodeError:
            raise ValueError("not valid UTF-8: name the file's encoding") from None
        except (ValueError, RecursionError):
            raise ValueError(str(error)) from None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
