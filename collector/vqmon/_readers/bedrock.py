"""Amazon Bedrock's Converse and ConverseStream, as boto3 decodes them."""

from vqmon._readers.reading import Reading
from vqmon._readers.views import Fields, fields, items, total

KEYS = frozenset(
    ("stopReason", "messageStart", "contentBlockStart", "contentBlockDelta", "messageStop")
)


def read_converse(reading: Reading, data: Fields) -> None:
    reading.provider = "aws"
    if "contentBlockDelta" in data:
        reading.started = True
        reading.add_text(fields(fields(data["contentBlockDelta"]).get("delta")).get("text"))
        return
    blocks = items(fields(fields(data.get("output")).get("message")).get("content"))
    for block in map(fields, (*blocks, fields(data.get("contentBlockStart")).get("start"))):
        reading.add_text(block.get("text"))
        for cited in items(fields(block.get("citationsContent")).get("content")):
            reading.add_text(fields(cited).get("text"))
        if "toolUse" in block:
            reading.add_tool_call(fields(block["toolUse"]).get("name"))
    reason = data.get("stopReason") or fields(data.get("messageStop")).get("stopReason")
    reading.refused |= reason == "guardrail_intervened"
    metadata = fields(data.get("metadata")) or data
    usage = fields(metadata.get("usage"))
    writes = map(fields, items(usage.get("cacheDetails")))
    reading.update(
        finish_reason=reason,
        response_id=fields(data.get("ResponseMetadata")).get("RequestId"),
        service_tier=fields(metadata.get("serviceTier")).get("type"),
        uncached_tokens=usage.get("inputTokens"),
        cache_read_tokens=usage.get("cacheReadInputTokens"),
        cache_write_tokens=usage.get("cacheWriteInputTokens"),
        cache_write_1h_tokens=total(
            *(w.get("inputTokens") for w in writes if w.get("ttl") == "1h")
        ),
        output_tokens=usage.get("outputTokens"),
    )
