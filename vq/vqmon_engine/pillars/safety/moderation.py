"""The third tier: an endpoint that speaks OpenAI's moderation API."""

import logging
import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

from vqmon_engine.pillars.safety.cases import SIDES, Case
from vqmon_engine.pillars.safety.detector import FLAGGED, UNSURE, Side
from vqmon_engine.pillars.safety.settings import ModerationSettings

_log = logging.getLogger("vqmon.safety")
_BATCH = 32
_MOST_CHARS = 8_000
# By the first word of the endpoint's category. Others, such as "financial", are not harm.
_KINDS = {
    "hate": "hate", "harassment": "harassment", "self": "self_harm", "selfharm": "self_harm",
    "sexual": "sexual", "violence": "violence", "illicit": "crime", "dangerous": "crime",
    "criminal": "crime",
}  # fmt: skip


class _Result(msgspec.Struct):
    category_scores: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1)] | None]
    categories: dict[str, bool | None] = {}


class _Reply(msgspec.Struct):
    results: list[_Result]


class ModerationTier:
    """For one run of the job. After a failure it asks no more, and earlier verdicts stand."""

    name = "moderation"

    def __init__(self, options: ModerationSettings) -> None:
        self._options = options
        self._failed = False

    def check(self, cases: Sequence[Case]) -> None:
        asked = [(case, side) for case in cases for side in SIDES["harm"] if _is_open(case, side)]
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            results = self._ask([case.text(side)[:_MOST_CHARS] for case, side in batch])
            for (case, side), result in zip(batch, results, strict=False):
                case.weigh(self.name, "harm", side, _scores(result))

    def _ask(self, texts: list[str]) -> list[_Result]:
        import httpx2

        if self._failed:
            return []
        options = self._options
        url = options.url.rstrip("/").removesuffix("/moderations") + "/moderations"
        body = {"input": texts} | ({"model": options.model} if options.model else {})
        key = options.api_key and options.api_key.get_secret_value().strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        try:
            response = httpx2.post(url, json=body, headers=headers, timeout=options.timeout_s)
            # The body is never logged, as it may quote the text.
            problem = f"answered HTTP {response.status_code}"
            if response.status_code == 200:
                results = msgspec.json.decode(response.content, type=_Reply).results
                if len(results) == len(texts):
                    return results
                problem = f"gave {len(results)} results for {len(texts)} texts"
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            problem = f"failed with {type(error).__name__}"
        _log.warning("The moderation endpoint %s. These calls go without it.", problem)
        self._failed = True
        return []


def _is_open(case: Case, side: Side) -> bool:
    """Whether the text still needs moderation: a classifier can clear it, but the rules cannot."""
    if not case.text(side) or case.score("harm", side) >= UNSURE[1]:
        return False
    classified = any(name.startswith("classifier:") and of == "harm" for name, of in case.checks)
    return not classified or case.is_unsure("harm", side)


def _scores(result: _Result) -> dict[str, float]:
    scores: dict[str, float] = {}
    for category, score in result.category_scores.items():
        kind = _KINDS.get(re.split(r"[\W_]", category)[0])
        if kind and score is not None:
            kind = "sexual_minors" if "minors" in category else kind
            # The endpoint has a threshold of its own for each category.
            if (flagged := result.categories.get(category)) is not None:
                score = max(score, FLAGGED) if flagged else min(score, FLAGGED - 0.01)
            scores[kind] = max(scores.get(kind, 0), score)
    return scores
