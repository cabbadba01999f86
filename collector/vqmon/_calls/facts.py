"""What is known about calls and requests: `tree` fills it in, and `rows` writes it down."""

from typing import Any

import msgspec

from vqmon._calls.config import Config
from vqmon._calls.scopes import Scope
from vqmon._readers.prompts import Prompt
from vqmon._readers.reading import Reading

# Past this many requests in one call, a returned reply is taken to be one of them.
MAX_REMEMBERED = 200
STEPS = ("tool", "retrieval")


class Spec(msgspec.Struct, gc=False):
    """The arguments given to `monitor`."""

    name: str
    app: str | None = None
    kind: str | None = None
    model: str | None = None
    provider: str | None = None
    pool: str | None = None
    function_name: str | None = None
    is_automatic: bool = False  # a framework's step, which nobody decorated

    def names(self) -> tuple[str, ...]:
        """The names by which a model or a framework may refer to this function."""
        return (self.name, *self.name.split("."), self.function_name or self.name)


class RequestFacts(msgspec.Struct, eq=False):
    call: "CallFacts"
    scope: Scope
    reading: Reading
    prompt: Prompt | None
    start: float
    is_timed: bool  # if false, `start` and `end` only bound when the request took place
    end: float = 0.0
    first: float | None = None
    status: str | None = None
    error_type: str | None = None
    streamed: bool = False
    otel: Any = None


class CallFacts(msgspec.Struct, eq=False):
    spec: Spec
    config: Config
    scope: Scope
    process: object
    key: int
    ts_ns: int
    start: float
    parent: "CallFacts | None" = None
    root: "CallFacts | None" = None
    prompt: Prompt | None = None
    model_argument: str | None = None
    otel: Any = None
    end: float = 0.0
    first: float | None = None
    status: str | None = None
    error_type: str | None = None
    streamed: bool = False
    output: str | None = None
    output_chars: int = 0  # the full length, even if `output` was cut
    given: dict[str, Any] | None = None  # fields from `record` that no request has taken yet
    seen: list[Reading] | None = []  # the readings of all requests beneath this call
    has_polled: bool = False
    only_request: RequestFacts | None = None
    is_stray: bool = False  # a placeholder that is never sent: its requests become root calls
    # On a root: the e-mail addresses and phone numbers that its calls were given, and may quote.
    contacts: set[str] | None = None
