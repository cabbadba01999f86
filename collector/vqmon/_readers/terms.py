"""What a request says about its bill. Noted first, so that the reply can override it."""

from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields

_KEYS = frozenset(
    (
        "service_tier", "serviceTier", "speed", "inference_geo", "performanceConfig",
        "guardrailConfig", "web_search_options",
    )
)  # fmt: skip
_LEFT_OPEN = ("auto", "standard_only")


def note_request(reading: Reading, body: Fields) -> None:
    """From the body of a request for text, in any provider's words."""
    if _KEYS.isdisjoint(body):
        return
    tier = body.get("service_tier") or body.get("serviceTier")
    tier = tier if isinstance(tier, str) else fields(tier).get("type")
    if isinstance(tier, str) and tier not in _LEFT_OPEN:
        reading.service_tier = tier
    reading.bill(
        speed=body.get("speed") or fields(body.get("performanceConfig")).get("latency"),
        region=body.get("inference_geo"),
    )
    if type(body.get("web_search_options")) is dict:  # a chat reply does not count its search
        reading.use(web_searches=1)
    if body.get("guardrailConfig"):
        reading.use(guardrail_checks=1)


def note_speech(reading: Reading, body: Fields) -> None:
    """Speech is mostly billed by the character, and its reply is only sound."""
    reading.textless = True
    text = body.get("input") or body.get("text")
    if type(text) is str:
        reading.use(input_characters=len(text))


def note_pages(reading: Reading, body: Fields) -> None:
    """Mistral's OCR costs more for a page that it is asked to annotate."""
    if body.get("document_annotation_format") or body.get("bbox_annotation_format"):
        reading.bill(pages="annotated")
