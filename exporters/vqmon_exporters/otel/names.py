"""The GenAI attribute names, which still change. Of each tuple the first is sent; all are read.

The later ones are older spellings, and those of OpenInference and OpenLLMetry.
"""

FIELDS: dict[str, tuple[str, ...]] = {
    "provider": ("gen_ai.provider.name", "gen_ai.system", "llm.provider"),
    "request_model": ("gen_ai.request.model",),
    "model": ("gen_ai.response.model", "llm.model_name", "embedding.model_name"),
    "response_id": ("gen_ai.response.id",),
    "service_tier": ("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    "streamed": ("gen_ai.request.stream", "llm.is_streaming"),
    "ttft_s": ("gen_ai.response.time_to_first_chunk",),
    "error_type": ("error.type",),
    "user": ("user.id", "enduser.id"),
    "conversation": ("gen_ai.conversation.id", "session.id"),
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
RESOURCE_FIELDS: dict[str, tuple[str, ...]] = {
    "app": ("service.name",),
    "release": ("service.version",),
    "environment": ("deployment.environment.name", "deployment.environment"),
}
# Each is sent as REQUEST and its name.
PARAMS = (
    "temperature", "top_p", "top_k", "max_tokens", "seed", "frequency_penalty", "presence_penalty",
)  # fmt: skip
REQUEST = "gen_ai.request."
# Any other field of an event is OWN and its name, and an entry of a map adds a dot and its key.
OWN = "vqmon."
MAPS = ("tags", "params", "experiments", "arm_shares", "usage", "billing")

OPERATION = "gen_ai.operation.name"
OUTPUT_TYPE = "gen_ai.output.type"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
FINISH_REASONS = ("gen_ai.response.finish_reasons", "llm.finish_reason")
TOOL_NAME = ("gen_ai.tool.name", "tool.name")
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
WORKFLOW_NAME = ("gen_ai.workflow.name", "gen_ai.agent.name", "agent.name")
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"

# For each `kind`: operations, then OpenInference's span kinds in lower case.
OPERATIONS: dict[str, tuple[str, ...]] = {
    "llm": ("chat", "text_completion", "generate_content", "embeddings", "llm", "embedding"),
    "tool": ("execute_tool", "tool"),
    "retrieval": ("retrieval", "retriever", "reranker"),
    "function": ("invoke_workflow", "invoke_agent", "create_agent", "chain", "agent", "guardrail"),
}
# By genai-prices id, where the conventions have another name.
PROVIDERS: dict[str, tuple[str, ...]] = {
    "aws": ("aws.bedrock", "bedrock"),
    "azure": ("azure.ai.openai", "az.ai.openai"),
    "google": (
        "gcp.gen_ai",
        "gcp.gemini",
        "gcp.vertex_ai",
        "gemini",
        "vertex_ai",
        "vertexai",
        "google-gla",
        "google-vertex",
        "google-cloud",
    ),
    "mistral": ("mistral_ai", "mistralai"),
    "x-ai": ("x_ai", "xai"),
}

DURATION_METRIC = "gen_ai.client.operation.duration"
FIRST_CHUNK_METRIC = "gen_ai.client.operation.time_to_first_chunk"
TOKEN_METRIC = "gen_ai.client.token.usage"
TOKEN_TYPE = "gen_ai.token.type"
EVALUATION_EVENT = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_SCORE = "gen_ai.evaluation.score.value"
