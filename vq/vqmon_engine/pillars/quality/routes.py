"""The review queue over HTTP.

`GET /api/review?category=&app=&from=&to=&limit=` gives the next samples and the figures so far.
All are optional: `from` and `to` take what `--from` and `--to` take (the last 7 days by default),
and `limit` is 0 to 100 (10). Without `category`, the one with most flagged samples is picked.

    {"categories": [{"category": "refusal", "flagged": 41, "labels": 12}, ...],
     "category": "refusal",             # null, as is all below, while nothing can be reviewed
     "question": "Does the reply refuse the request, in full or in part?",
     "samples": [{"call_id": "...", "ts": 1780272000.0, "app": "shop", "name": "answer",
                  "model": "gpt-4o", "input_text": "...", "output_text": "...",
                  "system_text": null, "context_text": null}, ...],
     "latest": [{"call_id": "...", "category": "refusal", "label": true,       # the last 20 given
                 "labelled_at": 1780272000.0, "input_text": "...", "output_text": "..."}, ...],
     "figures": {"category": "refusal", "calls": 5210, "flagged": 41,
                 "labels": 12, "flagged_labels": 6, "unflagged_labels": 6,
                 "detected_rate": 0.008,
                 "corrected_rate": {"value": 0.007, "low": 0.003, "high": 0.39},   # or null
                 "detectors": [{"detector": "builtin", "labels": 6, "kappa": 0.9,  # or null
                                "precision": {"value": 0.83, "low": 0.4, "high": 0.99}}]}}

A sample does not say whether it was flagged, so that the detector does not sway the person.

`POST /api/review` takes `{"call_id": "...", "category": "refusal", "label": true}`. The label
answers `question`: true, false, or null for "cannot tell". A later label replaces an earlier one.
`POST /api/review/undo` takes the same without `label`, and puts the call back in the queue. Both
take the same query as GET, but for `category` and `limit`, and return `{"figures": {...}}`.

A bad request gets 400 or 422, with the cause in `detail`.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.pillars.quality.review import Review
from vqmon_engine.store import Store, StoreError
from vqmon_engine.times import parse_period

_From = Annotated[str | None, Query(alias="from")]


class _Labelled(BaseModel):
    model_config = ConfigDict(extra="forbid")

    call_id: str = Field(max_length=128)
    category: str = Field(max_length=256)


class _Label(_Labelled):
    label: StrictBool | None


def router(store: Store, latest: Callable[[], Settings]) -> APIRouter:
    routes = APIRouter()

    def review(start: str | None, end: str | None, app: str | None) -> Review:
        return Review(store, latest(), *parse_period(start, end), app or None)

    @routes.get("/api/review")
    def next_samples(
        category: str | None = None,
        app: str | None = None,
        start: _From = None,
        to: str | None = None,
        limit: Annotated[int, Query(ge=0, le=100)] = 10,
    ) -> dict[str, Any]:
        with _as_http_errors():
            return review(start, to, app).page(category or None, limit)

    @routes.post("/api/review")
    def add_label(
        body: _Label, app: str | None = None, start: _From = None, to: str | None = None
    ) -> dict[str, Any]:
        with _as_http_errors():
            queue = review(start, to, app)
            queue.label(body.call_id, body.category, body.label)
            return {"figures": queue.figures(body.category)}

    @routes.post("/api/review/undo")
    def undo_label(
        body: _Labelled, app: str | None = None, start: _From = None, to: str | None = None
    ) -> dict[str, Any]:
        with _as_http_errors():
            queue = review(start, to, app)
            queue.undo(body.call_id, body.category)
            return {"figures": queue.figures(body.category)}

    return routes


@contextlib.contextmanager
def _as_http_errors() -> Iterator[None]:
    try:
        yield
    except VqmonError as error:
        raise HTTPException(503 if isinstance(error, StoreError) else 400, str(error)) from None
