"""Which paths are a model's, and how their replies are read."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from vqmon._clients.wire.batches import read_submission
from vqmon._clients.wire.framing import Vectors, Whole
from vqmon._readers import (
    anthropic,
    bedrock,
    cohere,
    detection,
    gemini,
    llamacpp,
    mistral,
    ollama,
    openai,
    openai_media,
    terms,
)
from vqmon._readers.reading import Reader, Reading
from vqmon._readers.views import Fields

_INPUTS = frozenset(
    (
        "messages", "message", "input", "inputs", "prompt", "contents", "texts", "query",
        "document", "images", "previous_response_id", "conversation",
    )
)  # fmt: skip


def asks_a_model(body: Fields) -> bool:
    return "model" in body and not _INPUTS.isdisjoint(body)


def _has(*names: str) -> Callable[[Fields], bool]:
    return lambda body: asks_a_model(body) or all(name in body for name in names)


def read_any(reading: Reading, data: Fields) -> None:
    detection.read(reading, data)


def _read_ranking(reading: Reading, data: Fields) -> None:
    """Cohere counts searches. Jina, Voyage and vLLM count tokens, as for embeddings."""
    (cohere.read_cohere if "meta" in data else openai.read_embeddings)(reading, data)


class Route(NamedTuple):
    path: str  # a pattern for the end of the URL's path
    reader: Reader
    # Where an app's own service might have such a path too, the body must show that it is a
    # model's. At a provider's own host the path is enough.
    shape: Callable[[Fields], bool] | None = None
    note: Reader = terms.note_request
    framing: type[Whole] | None = Whole
    gap: str | None = None  # it is billed, and its reply does not say how much
    is_shared: bool = False  # some provider has the path for something else
    is_bedrock: bool = False


def _unread(path: str, what: str, shape: Callable[[Fields], bool] | None = None) -> Route:
    return Route(path, read_any, shape, gap=f"usage of {what} is not read")


def _invokes(body: Fields) -> bool:
    return not body.keys().isdisjoint(("messages", "prompt", "inputText", "texts", "taskType"))


def _only_at_providers(body: Fields) -> bool:
    return False


_GOOGLE = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/]+):"
_BEDROCK = r"/model/(?P<model>.+)/"
_ROUTES = (
    Route(r"/(?:chat|fim|agents)/completions", openai.read_chat),
    Route(r"/deployments/[^/]+/completions", openai.read_chat),
    Route(r"/completions", openai.read_chat, asks_a_model),
    Route(r"/responses", openai.read_responses, asks_a_model),
    Route(r"/responses/compact", openai.read_responses),
    Route(r"/api/embeddings", ollama.read_ollama, asks_a_model, framing=Vectors),
    Route(r"/deployments/[^/]+/embeddings", openai.read_embeddings, framing=Vectors),
    Route(r"/embeddings", openai.read_embeddings, asks_a_model, framing=Vectors),
    *(
        Route(rf"/images/{verb}", openai_media.read_images, _has("prompt"))
        for verb in ("generations", "edits")
    ),
    Route(r"/images/variations", openai_media.read_images, _has("model")),
    Route(r"/audio/transcriptions", openai_media.read_transcription),
    Route(r"/audio/translations", openai_media.read_transcription),
    Route(r"/audio/speech", openai_media.read_speech, note=terms.note_speech, framing=None),
    Route(r"/videos", openai_media.read_video, asks_a_model),
    Route(r"/messages", anthropic.read_messages, asks_a_model, is_shared=True),
    Route(_GOOGLE + "generateContent", gemini.read_generation),
    Route(_GOOGLE + "streamGenerateContent", gemini.read_generation),
    Route(_GOOGLE + "embedContent", gemini.read_embeddings),
    Route(_GOOGLE + "batchEmbedContents", gemini.read_embeddings),
    Route(rf"/publishers/[^/]+{_GOOGLE}predict", gemini.read_predictions),
    Route(_GOOGLE + "predict", gemini.read_predictions, _only_at_providers),
    Route(_GOOGLE + "rawPredict", read_any),
    Route(_GOOGLE + "streamRawPredict", read_any),
    Route(r"/interactions", gemini.read_interaction, asks_a_model),
    Route(_BEDROCK + "converse", bedrock.read_converse, is_bedrock=True),
    Route(_BEDROCK + "converse-stream", bedrock.read_converse, is_bedrock=True),
    Route(_BEDROCK + "invoke", bedrock.read_invocation, _invokes, is_bedrock=True),
    Route(_BEDROCK + "invoke-with-response-stream", bedrock.read_invocation, is_bedrock=True),
    Route(r"/api/chat", ollama.read_ollama, asks_a_model),
    Route(r"/api/generate", ollama.read_ollama, asks_a_model),
    Route(r"/api/embed", ollama.read_ollama, asks_a_model, framing=Vectors),
    Route(r"/v[12]/chat", cohere.read_cohere, asks_a_model),
    Route(r"/v[12]/embed", cohere.read_cohere, asks_a_model, framing=Vectors),
    Route(r"/v1/generate", cohere.read_cohere, asks_a_model),
    Route(r"/v1/classify", cohere.read_cohere, asks_a_model),
    Route(r"/rerank", _read_ranking, asks_a_model),
    Route(r"/ocr", mistral.read_ocr, asks_a_model, terms.note_pages),
    Route(
        r"/v1/conversations", mistral.read_conversation, _has("agent_id", "inputs"), is_shared=True
    ),
    Route(r"/completion", llamacpp.read_completion, _has("prompt", "n_predict")),
    Route(r"/infill", llamacpp.read_completion, _has("input_prefix")),
    # Text Generation Inference, and SageMaker's endpoints for language models.
    Route(r"/generate", read_any, _has("inputs", "parameters")),
    Route(r"/generate_stream", read_any, _has("inputs")),
    Route(r"/endpoints/(?P<model>[^/]+)/invocations", read_any, _has("messages")),
    _unread(r"/endpoints/(?P<model>[^/]+)/invocations-response-stream", "a SageMaker stream"),
    _unread(_GOOGLE + "predictLongRunning", "a long-running prediction"),
    _unread(r"/threads(?:/[^/]+)?/runs", "an Assistants run", _has("assistant_id")),
    _unread(r"/agentAliases/.+/text", "a Bedrock agent"),
    _unread(r"/retrieveAndGenerate", "a knowledge base"),
    _unread(r"/retrieveAndGenerateStream", "a knowledge base"),
    _unread(r"/async-invoke", "an asynchronous invocation", _has("modelInput")),
    _unread(r"/model-invocation-job", "a Bedrock batch"),
    _unread(r"/guardrail/.+/apply", "a guardrail", _has("source", "content")),
    _unread(r"/fine_tuning/jobs", "fine-tuning"),
    _unread(r"/realtime/calls", "a WebRTC call", _only_at_providers),
    _unread(r"/(?:agents|live)/sessions", "a hosted session", _only_at_providers),
    _unread(r"/sessions/[^/]+/events", "a hosted session", _only_at_providers),
    _unread(r"/evals/[^/]+/runs", "an evaluation", _only_at_providers),
    *(
        Route(rf"/videos(?:/[^/]+)?/{verb}", openai_media.read_video, _only_at_providers)
        for verb in ("edits", "extensions", "remix")
    ),
    Route(r"/messages/batches", read_submission),
    Route(r"/batches", read_submission, _has("input_file_id")),
    Route(r"/batch/jobs", read_submission, _has("endpoint", "input_files")),
    Route(_GOOGLE + "batchGenerateContent", read_submission),
)
# For any other model request to a provider's own host, unless its path ends in a word of `_FREE`.
_UNKNOWN = Route("", read_any, _has("inputs"), is_shared=True)
_FREE = frozenset(
    (
        "count_tokens", "count-tokens", "countTokens", "computeTokens", "input_tokens", "tokenize",
        "detokenize", "moderations",
    )
)  # fmt: skip
# Services that only run models, and whose replies we cannot price.
METERED_HOSTS = frozenset(
    (
        "api.assemblyai.com", "api.cartesia.ai", "api.deepgram.com", "api.elevenlabs.io",
        "api.replicate.com", "api.stability.ai", "fal.run", "queue.fal.run",
        "router.huggingface.co",
    )
)  # fmt: skip
_METERED = _unread("", "this service")

# By the last word of the path, which rules out nearly all other traffic with one look-up.
BY_WORD: dict[str, list[Route]] = {}
for _route in _ROUTES:
    BY_WORD.setdefault(re.split("[/:]", _route.path)[-1], []).append(_route)


def look_up(word: str, host: str, path: str, is_provider: bool) -> tuple[Route | None, str | None]:
    """The route, and the model if the path names it."""
    for route in BY_WORD.get(word, ()):
        is_possible = is_provider or route.shape is not _only_at_providers
        if is_possible and (found := _ending(route.path).search(path)):
            return route, found["model"] if found.lastgroup else None
    if host in METERED_HOSTS and word != "upload":
        return _METERED, None
    return _UNKNOWN if is_provider and word not in _FREE else None, None


@functools.cache
def _ending(path: str) -> re.Pattern[str]:
    return re.compile(path + "$")
