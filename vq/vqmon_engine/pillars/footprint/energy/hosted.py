"""EcoLogits' estimate for a hosted model, reduced to coefficients that are applied to each call."""

import functools
import logging
import math
import re
from typing import Any, NamedTuple

J_PER_KWH = 3.6e6
# EcoLogits leaves the prompt out. This is the energy of an input token ÷ that of an output token,
# fitted to the batched calls in benchmarks/attribution/h100.
PREFILL_RATIO = 0.04
_MAKERS = {
    "anthropic": "anthropic",
    "cohere": "cohere",
    "google": "google_genai",
    "mistral": "mistralai",
    "mistral_ai": "mistralai",
    "openai": "openai",
}
_ANY_HOST = "huggingface_hub"
# Where resellers put the maker, a region or a revision around the model's own name.
_AROUND = re.compile(r"^.*/|^([a-z]+\.)*(anthropic|cohere|mistral|openai)\.|(-v\d+)?:.*$|@.*$")
_DATE = re.compile(r"-(\d{4}-?\d{2}-?\d{2}|latest)$")


class Bound(NamedTuple):
    """One end of the range. `time` is `first_s + token_s × tokens`, or the latency if less.

    `token_j` is for each output token, and `prefill_j` for each input token not read from a cache.
    """

    token_j: float
    time_j: float
    time_g: float
    first_s: float
    token_s: float
    prefill_j: float

    def of(
        self, uncached_tokens: int, output_tokens: int, latency_s: float | None
    ) -> tuple[float, float]:
        """A request's joules, and its embodied carbon in grams."""
        seconds = min(latency_s or math.inf, self.first_s + self.token_s * output_tokens)
        tokens_j = self.token_j * output_tokens + self.prefill_j * uncached_tokens
        return tokens_j + self.time_j * seconds, self.time_g * seconds


class Estimate(NamedTuple):
    low: Bound
    high: Bound
    pue: float
    country: str

    def midpoint(self, uncached: int, output: int, latency_s: float | None) -> tuple[float, float]:
        """`Bound.of`, halfway between the two ends."""
        low, high = (end.of(uncached, output, latency_s) for end in (self.low, self.high))
        return (low[0] + high[0]) / 2, (low[1] + high[1]) / 2


@functools.lru_cache(maxsize=4096)
def estimate(provider: str, *names: str) -> Estimate | None:
    """For the first of `names` that EcoLogits lists."""
    listed = _models()
    exact = [name.lower() for name in names if name]
    bare = [_AROUND.sub("", name) for name in exact]
    spellings = [*exact, *bare, *(_DATE.sub("", name) for name in bare)]
    model = next((listed[name] for name in spellings if name in listed), None)
    if model is None:
        return None

    from ecologits.tracers.utils import PROVIDER_CONFIG_MAP

    site = PROVIDER_CONFIG_MAP[_MAKERS.get(provider, _ANY_HOST)]
    low, high = (_bound(model, end) for end in ("min", "max"))
    pue = getattr(site.datacenter_pue, "mean", site.datacenter_pue)
    return Estimate(low, high, pue, site.datacenter_location)


@functools.cache
def _models() -> dict[str, Any]:
    logger_class = logging.getLoggerClass()
    try:
        from ecologits.model_repository import models
    finally:
        logging.setLoggerClass(logger_class)  # the import replaces it for the whole process
    exact = {model.name.lower(): model for model in models.list_models()}
    return {name.rpartition("/")[2]: model for name, model in exact.items()} | exact


def _bound(model: Any, end: str) -> Bound:
    """EcoLogits is linear in tokens and in time, so two runs of it give its coefficients."""
    from ecologits.impacts.llm import compute_llm_impacts_dag

    sizes = model.architecture.parameters
    active, total = (getattr(sizes, part, sizes) for part in ("active", "total"))
    short, long = (
        compute_llm_impacts_dag(
            model_active_parameter_count=getattr(active, end, active),
            model_total_parameter_count=getattr(total, end, total),
            output_token_count=tokens,
            request_latency=math.inf,
            if_electricity_mix_adpe=0,
            if_electricity_mix_pe=0,
            if_electricity_mix_gwp=0,
            if_electricity_mix_wue=0,
            datacenter_pue=1,
            datacenter_wue=0,
            tps=model.deployment and model.deployment.tps,
            ttft=model.deployment and model.deployment.ttft,
        )
        for tokens in (0, 1)
    )
    seconds = long["generation_latency"]
    token_j = long["gpu_required_count"] * long["gpu_energy"] * J_PER_KWH
    return Bound(
        token_j=token_j,
        time_j=long["server_energy"] / seconds * J_PER_KWH,
        time_g=long["request_embodied_gwp"] / seconds * 1000,
        first_s=short["generation_latency"],
        token_s=seconds - short["generation_latency"],
        prefill_j=token_j * PREFILL_RATIO,
    )
