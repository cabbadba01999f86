"""A model at an endpoint: what it is sent, and what its requests cost."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from vqmon import hosts
from vqmon._calls.values import count, number
from vqmon._readers.reading import Reading
from vqmon.fields import COUNTS
from vqmon.settings import Settings
from vqmon_engine.analysis.replay.sample import Call
from vqmon_engine.pillars.cost.pricing import Pricer, Request
from vqmon_engine.pillars.footprint.carbon.scenarios import hosted_grams
from vqmon_engine.pillars.quality.chat import Chat, Messages, most_input_tokens
from vqmon_engine.pillars.sampled import CHARS_A_TOKEN

MOST_SYSTEM_CHARS = 200_000
_SENT_PARAMS = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")
_LEAST_ROOM_TOKENS = 1024


@dataclass(frozen=True)
class Target:
    """Without a `model` or a `system` prompt, each call keeps its own."""

    url: str
    model: str | None = None
    system: str | None = None
    api_key: str | None = field(default=None, repr=False)

    def model_for(self, call: Call) -> str:
        return self.model or call.request.request_model or call.request.model


class Question(NamedTuple):
    messages: Messages
    max_tokens: int
    params: dict[str, Any]
    likely_output_tokens: int


def question(call: Call, system: str, prompt: str, max_tokens: int | None) -> Question:
    """It names no tool, so the model has none to call."""
    if call.context_text not in call.system_text + call.input_text:
        prompt = f"{call.context_text}\n\n{prompt}"
    messages = [{"role": "system", "content": system}] * bool(system)
    messages.append({"role": "user", "content": prompt})
    numbers = {}
    for name, text in call.params.items():
        with contextlib.suppress(ValueError):
            numbers[name] = msgspec.json.decode(text, type=int | float)
    params: dict[str, Any] = {name: numbers[name] for name in _SENT_PARAMS if name in numbers}
    if "response_format" in call.params and re.search("(?i)json", system + prompt):
        params["response_format"] = {"type": "json_object"}
    likely = call.request.output_tokens or len(call.output_text) // CHARS_A_TOKEN
    limit = max_tokens or count(numbers.get("max_tokens")) or max(_LEAST_ROOM_TOKENS, 2 * likely)
    return Question(messages, limit, params, min(likely, limit))


class Valuer:
    """Prices and estimates both sides alike: as of now, on the standard tier, without a cache."""

    def __init__(self, settings: Settings, now: float) -> None:
        self._settings, self.now = settings, now
        self.price = Pricer(settings).price

    def __call__(
        self, request: Request, latency_s: float | None
    ) -> tuple[float | None, float | None]:
        """Dollars and grams."""
        uncached: dict[str, Any] = {name: None for name in COUNTS if name.startswith("cache")}
        request = request._replace(ts=self.now, service_tier="", **uncached)
        price, grams = self.price(request), hosted_grams(self._settings, request, latency_s)
        return None if price.problem else price.usd, grams and sum(grams)


class Contender:
    def __init__(self, chat: Chat, valuer: Valuer) -> None:
        self.chat, self._price = chat, valuer.price
        at_endpoint = Request(valuer.now, endpoint=chat.endpoint, model=chat.model)
        problem = self._price(at_endpoint._replace(input_tokens=1, output_tokens=1)).problem
        self.is_own = problem == "self-hosted" or hosts.is_loopback(
            chat.endpoint.rpartition(":")[0]
        )
        # An unknown endpoint that serves a maker's closed model is a gateway to it.
        self._is_gateway = problem == "unknown endpoint"
        self._request = at_endpoint._replace(endpoint="") if self._is_gateway else at_endpoint
        self.is_priced = self._usd(1, 1) is not None

    @property
    def caveat(self) -> str:
        where = f"{self.chat.model} at {self.chat.endpoint}"
        if not self.is_priced:
            return f"{where} has no price, so no budget holds it. [[prices.overrides]] gives one."
        return f"{where} is priced at its maker's list price." * self._is_gateway

    def likely_usd(self, asked: Question) -> float | None:
        chars = sum(len(message["content"]) for message in asked.messages)
        return self._usd(chars // CHARS_A_TOKEN + 8, asked.likely_output_tokens)

    def most_usd(self, asked: Question) -> float | None:
        return self._usd(most_input_tokens(asked.messages), asked.max_tokens)

    def billed(self, reading: Reading) -> Request:
        counts: dict[str, Any] = {name: count(getattr(reading, name)) for name in COUNTS}
        counts["input_tokens"] = count(reading.total_input())
        return self._request._replace(**counts)

    def spent_usd(self, reading: Reading) -> float | None:
        """None if the reply does not show it."""
        if (reported := number(reading.cost_usd)) is not None:
            return reported
        price = self._price(self.billed(reading))
        return None if price.source == "partial_usage" else price.usd

    def _usd(self, inputs: int, outputs: int) -> float | None:
        return self._price(self._request._replace(input_tokens=inputs, output_tokens=outputs)).usd
