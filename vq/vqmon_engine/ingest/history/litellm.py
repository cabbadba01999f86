"""Reads a row of LiteLLM's spend logs, the table `LiteLLM_SpendLogs`, as a call."""

import contextlib
import hashlib
from typing import Any

from vqmon._calls.endpoints import Endpoints, Place
from vqmon._calls.values import label
from vqmon._readers.openai_usage import read_chat
from vqmon._readers.reading import Reading
from vqmon._readers.views import fields
from vqmon.events import MAX_ID_BYTES, Event
from vqmon.fields import COUNTS
from vqmon_engine.ingest.history.records import Record, Tags, as_event
from vqmon_engine.ingest.history.texts import text_fields

_PROVIDERS = {
    "azure_ai": "azure", "bedrock": "aws", "bedrock_converse": "aws", "cohere_chat": "cohere",
    "fireworks_ai": "fireworks", "gemini": "google", "hosted_vllm": "vllm", "lm_studio": "lmstudio",
    "ollama_chat": "ollama", "text-completion-openai": "openai", "together_ai": "together",
    "vertex_ai": "google", "vertex_ai_beta": "google", "xai": "x-ai",
}  # fmt: skip
_NOBODY = "default_user_id"  # the owner of the master key
_NEEDLESS = frozenset((
    "apikey", "cachekey", "createdat", "litellmcallid", "modelid", "requestdurationms",
    "requesteripaddress", "sessiontotalcount", "totaltokens", "updatedat",
))  # fmt: skip


def call(record: Record, endpoints: Endpoints) -> Event:
    id_, start = record.required("request_id"), record.start("startTime")
    metadata = record.extras("metadata")
    has_failed = (record.text("status") or metadata.get("status")) == "failure"
    duration_s, ttft_s = (record.since(start, end) for end in ("endTime", "completionStartTime"))
    user, tool = record.id("end_user", "user"), record.label("mcp_namespaced_tool_name")
    call_type = record.label("call_type")
    event = {
        "type": "call",
        "source": "litellm",
        # The id of a reply of the Responses API has the deployment packed into it.
        "id": id_ if len(id_) <= MAX_ID_BYTES else hashlib.sha256(id_.encode()).hexdigest(),
        "ts": start,
        "name": tool or call_type,
        "kind": "tool" if tool else "llm",
        "user": None if user == _NOBODY else user,
        "conversation": record.id("session_id"),
        "tags": _tags(record, metadata) or None,
        "status": "error" if has_failed else "ok",
        "error_type": label(fields(metadata.get("error_information")).get("error_class")),
        "duration_s": duration_s,
        # Without a stream, LiteLLM gives the end as the time of the first token.
        "ttft_s": ttft_s if ttft_s and ttft_s < (duration_s or 0) - 0.001 else None,
        **_place(record, endpoints),
        **_usage(record, metadata, has_failed),
    }
    if tool:
        event = {name: value for name, value in event.items() if name not in COUNTS}
    asked, body = record.value("messages"), record.value("proxy_server_request")
    event |= text_fields(asked or body, None if has_failed else record.value("response"))
    record.note_unread(_NEEDLESS)
    return as_event(event)


def _place(record: Record, endpoints: Endpoints) -> dict[str, Any]:
    named, model = record.text("custom_llm_provider") or "", record.label("model") or ""
    if not named and model.partition("/")[0] in (*_PROVIDERS, "openai", "anthropic", "azure"):
        named = model.partition("/")[0]
    base = record.text("api_base")
    place = endpoints.locate(base) if base else Place()
    # LiteLLM says "openai" of every server that speaks OpenAI's protocol.
    claimed = None if base and named == "openai" else _PROVIDERS.get(named, named)
    return {
        "provider": place.provider or label(claimed),
        "endpoint": place.endpoint,
        "pool": place.pool,
        "zone": place.zone,
        "model": model.removeprefix(f"{named}/") or None,
        "request_model": record.label("model_group"),
    }


def _usage(record: Record, metadata: dict[str, Any], has_failed: bool) -> dict[str, Any]:
    spend = record.number("spend")
    counts = {n: record.number(n, whole=True) for n in ("prompt_tokens", "completion_tokens")}
    if str(record.text("cache_hit")).lower() == "true":
        # It is logged with the tokens of the reply that it repeats, which nobody bills again.
        return {"input_tokens": 0, "output_tokens": 0, "cost_usd": spend or 0}
    if not any(counts.values()):
        return {"cost_usd": spend or None}
    if not spend and not has_failed:
        record.notes["LiteLLM logged a spend of 0, so vqmon's own prices apply"] += 1
    reading = Reading()
    details = fields(metadata.get("usage_object")) or metadata.get("additional_usage_values")
    with contextlib.suppress(TypeError):  # details that are no numbers
        read_chat(reading, {**fields(details), **counts, "total_tokens": None})
    return {name: getattr(reading, name) for name in COUNTS} | {
        "input_tokens": counts["prompt_tokens"],
        "output_tokens": counts["completion_tokens"],
        "usage": reading.usage,
        "billing": reading.billing,
        "cost_usd": spend or None,
    }


def _tags(record: Record, metadata: dict[str, Any]) -> Tags:
    team = record.label("team_id")
    owners = {
        "team": label(metadata.get("user_api_key_team_alias")) or team,
        "key": label(metadata.get("user_api_key_alias")),
        "organization": record.label("organization_id"),
        "agent": record.label("agent_id"),
    }
    own = record.plain_entries("spend_logs_metadata", fields(metadata.get("spend_logs_metadata")))
    # The proxy adds the client's name and version as tags of its own accord.
    tags = {k: v for k, v in record.tags("request_tags").items() if not k.startswith("User-Agent")}
    return {key: value for key, value in owners.items() if value} | own | tags
