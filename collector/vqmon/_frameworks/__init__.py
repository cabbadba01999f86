"""Records the steps of agent frameworks. Their model requests are captured like any others."""

from vqmon._frameworks import langchain, langgraph, llama_index, openai_agents, pydantic_ai

# Each patch, by the name of the module whose import triggers it.
PATCHES = {
    **langchain.PATCHES,
    **langgraph.PATCHES,
    **llama_index.PATCHES,
    **openai_agents.PATCHES,
    **pydantic_ai.PATCHES,
}
