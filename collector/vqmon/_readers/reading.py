"""What is known about one model request."""

from collections.abc import Callable
from typing import Any

import msgspec

from vqmon._readers.structured import as_json
from vqmon._readers.views import Fields
from vqmon.fields import COUNTS

AMOUNTS = ("cost_usd", "energy_j")
_ANSWER_TOOLS = ("final_result", "json_tool_call")  # pydantic-ai's and LiteLLM's
CUT_SHORT = "left before its final usage"
UNREADABLE = "unreadable reply"
_USUAL_TERMS = ("standard", "global", "not_available")


class ToolUse(msgspec.Struct, gc=False, eq=False):
    """A tool that the model asked for."""

    name: Any
    id: Any
    slot: Any  # the key by which a stream's chunks name the tool call that they continue
    arguments: list[str] = []


class Reading(msgspec.Struct, gc=False, eq=False):
    """Filled in on the app's thread, since the app may change a reply once it has it.

    The values are as the provider sent them. They are checked on the writer thread.
    """

    parts: list[str] = []  # the visible text of the first choice
    model: Any = None
    response_id: Any = None
    service_tier: Any = None
    finish_reason: Any = None
    input_tokens: Any = None
    cache_read_tokens: Any = None
    cache_write_tokens: Any = None
    cache_write_1h_tokens: Any = None
    output_tokens: Any = None
    reasoning_tokens: Any = None
    uncached_tokens: Any = None  # from providers whose input count leaves out the cache
    usage: dict[str, Any] | None = None  # what else is billed, by the names in docs/events.md
    billing: dict[str, Any] | None = None  # what else decides the rates
    usage_gap: str | None = None  # why the usage is missing, or less than what was billed
    cost_usd: Any = None  # a charge that the reply states
    tool_calls: list[Any] | None = None
    tool_uses: list[ToolUse] | None = None
    logprob_sum: float = 0.0
    logprob_count: int = 0
    provider: str | None = None  # where the shape of the reply gives it away
    started: bool = False  # something was generated that is not text: reasoning, a tool call
    refused: bool = False
    textless: bool = False  # no text is expected: an embedding, audio, an image
    failure: str | None = None  # an error that came as data, not as an exception
    is_lookup: bool = False  # an embedding or a ranking, which finds text and writes none

    # Work whose result is fetched later, perhaps often and by other processes.
    job: Any = None  # its id
    created: Any = None
    is_pending: bool = False

    # From the request, or from `record`.
    request_model: Any = None
    endpoint: Any = None
    given: dict[str, Any] | None = None
    reader: Any = None  # who read it: tells one reply seen twice from two replies

    def add_text(self, text: Any) -> None:
        if type(text) is str and text:
            self.parts.append(text)

    def add_tool_call(
        self, name: Any, arguments: Any = None, id: Any = None, slot: Any = None
    ) -> None:
        """Without a name, `arguments` continues those of an earlier tool call."""
        self.started = True
        if name:
            earlier = self.tool_uses if self.tool_calls else None  # a reader may have started over
            self.tool_uses = [*(earlier or ()), ToolUse(name, id, slot)]
            self.tool_calls = [*(self.tool_calls or ()), name]
        if arguments and self.tool_uses and (text := as_json(arguments)):
            uses = (use for use in reversed(self.tool_uses) if slot is None or use.slot == slot)
            next(uses, self.tool_uses[-1]).arguments.append(text)

    def tool_texts(self, is_forced: bool) -> tuple[str, str]:
        """The arguments that are a structured answer, and a line for each other tool call."""
        answers, others = [], []
        for use in self.tool_uses or ():
            if use.arguments and type(use.name) is str:
                arguments = "".join(use.arguments)
                if is_forced or use.name.startswith(_ANSWER_TOOLS):
                    answers.append(arguments)
                else:
                    others.append(f"{use.name}({arguments})")
        return "\n".join(answers), "\n".join(others)

    def add_logprob(self, logprob: Any) -> None:
        if type(logprob) is float or type(logprob) is int:
            self.logprob_sum += logprob
            self.logprob_count += 1

    def update(self, **values: Any) -> None:
        """A later value replaces an earlier one, and an empty one erases nothing."""
        for name, value in values.items():
            if value is not None and not (type(value) is str and not value):
                setattr(self, name, value)

    def use(self, /, **amounts: Any) -> None:
        """Note amounts of other units than text tokens. Each replaces an earlier one."""
        for name, amount in amounts.items():
            if (type(amount) is int or type(amount) is float) and amount > 0:
                if self.usage is None:
                    self.usage = {}
                self.usage[name] = amount

    def use_more(self, name: str, amount: Any = 1) -> None:
        if type(amount) is int or type(amount) is float:
            self.use(**{name: (self.usage or {}).get(name, 0) + amount})

    def use_model(self, model: Any, **amounts: Any) -> None:
        """Note what another model used for this request. It is not in the token counts."""
        name = model if type(model) is str and model else "unnamed"
        self.use(**{f"{unit}@{name}": amount for unit, amount in amounts.items()})

    def bill(self, /, **terms: Any) -> None:
        """Note a billing term, such as a speed or region. A default clears the earlier value."""
        for name, term in terms.items():
            if type(term) is not str or not term:
                continue
            if term not in _USUAL_TERMS:
                self.billing = {**(self.billing or {}), name: term}
            elif self.billing:
                self.billing.pop(name, None)

    def has_usage(self) -> bool:
        return self.totals() != (None, None) or bool(self.usage) or self.cost_usd is not None

    def make_free(self) -> None:
        for name in COUNTS:
            setattr(self, name, None)
        self.uncached_tokens = self.usage = self.usage_gap = None
        self.input_tokens, self.output_tokens, self.cost_usd = 0, 0, 0.0

    def note_job(self, job: Any, created: Any, is_pending: bool) -> None:
        if type(job) is str and job:
            self.job, self.created, self.is_pending = job, created or self.created, is_pending

    def is_same_as(self, other: "Reading") -> bool:
        """Whether two sightings are of one reply. Wrappers change ids, or count for themselves."""
        if self.response_id and self.response_id == other.response_id:
            return True
        mine, theirs = self.totals(), other.totals()
        if mine == theirs and mine != (None, None):
            return True
        if self.tool_calls and not self.parts and other.reader is None:  # `other` was captured
            return self.tool_calls == other.tool_calls
        return bool(self.parts) and "".join(self.parts) == "".join(other.parts)

    def totals(self) -> tuple[Any, Any]:
        given = self.given or {}
        return (
            given.get("input_tokens", self.total_input()),
            given.get("output_tokens", self.output_tokens),
        )

    def total_input(self) -> Any:
        if type(self.uncached_tokens) is not int:
            return self.input_tokens
        cached = (self.cache_read_tokens, self.cache_write_tokens)
        return self.uncached_tokens + sum(count for count in cached if type(count) is int)


# Adds a whole reply, or one chunk of a stream, to a reading.
Reader = Callable[[Reading, Fields], None]
