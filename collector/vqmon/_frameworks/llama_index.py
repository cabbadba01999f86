"""LlamaIndex's tools, retrievers and the app's own workflow steps, from its instrumentation."""

import importlib
from contextlib import suppress
from contextvars import Token
from types import ModuleType
from typing import Any

from vqmon._calls.frames import Frame, here
from vqmon._frameworks.stepping import Result, Start, Step
from vqmon._readers.views import fields, items

VERSIONS = {"llama-index-core": ("0.14", "0.14")}

_EVENT_MODULES = ("workflows.events", "workflow.events")
_AGENTS = frozenset(("BaseWorkflowAgent", "AgentWorkflow"))  # their steps are only bookkeeping


def _start_tool(tool: Any, method: str, arguments: Any) -> Start:
    hidden = getattr(tool, "ctx_param_name", None)
    named = {name: value for name, value in arguments.kwargs.items() if name != hidden}
    return Start(tool.metadata.name, named or (arguments.args[0] if arguments.args else None))


def _tool_result(output: Any) -> Result:
    return Result(getattr(output, "content", None), getattr(output, "is_error", False))


def _start_retrieval(retriever: Any, method: str, arguments: Any) -> Start:
    query = next(iter(arguments.arguments.values()), None)
    return Start(type(retriever).__name__, fields(query).get("query_str", query))


def _nodes(found: Any) -> Result:
    return Result("\n\n".join(scored.node.get_content() for scored in items(found)))


def _start_node(workflow: Any, method: str, arguments: Any) -> Start | None:
    """A step's span may come without its workflow, so it is known by the event that it takes."""
    kinds = (kind for value in arguments.arguments.values() for kind in type(value).__mro__)
    takes_event = any(
        kind.__name__ == "Event" and kind.__module__.endswith(_EVENT_MODULES) for kind in kinds
    )
    return Start(method) if takes_event and method not in ("run", "_done") else None


_TOOL = Step("tool", _start_tool, _tool_result, ("WaitingForEvent",))
_RETRIEVAL = Step("retrieval", _start_retrieval, _nodes)
_NODE = Step("function", _start_node, lambda _: Result(None), ("WaitingForEvent",))

_open: dict[str, tuple[Step, Frame, Token[Frame]]] = {}
_handlers: dict[str, object] = {}


def _step_of(instance: Any, owner: str, method: str) -> Step | None:
    bases = {base.__name__ for base in type(instance).__mro__}
    if "BaseTool" in bases and method in ("__call__", "call", "acall"):
        return _TOOL
    if "BaseRetriever" in bases and method in ("retrieve", "aretrieve"):
        return _RETRIEVAL
    is_node = instance is None or "Workflow" in bases
    return _NODE if is_node and _AGENTS.isdisjoint((owner, *bases)) else None


def _enter(handler: Any, id_: str, bound_args: Any, instance: Any = None, **_: Any) -> None:
    if here.get().call is None:
        return
    owner, _dot, method = id_.partition("-")[0].rpartition(".")  # an id is Class.method-uuid
    step = _step_of(instance, owner, method)
    if step and (frame := step.begin((instance, method, bound_args), {})):
        _open[id_] = step, frame, here.set(frame)


def _exit(handler: Any, id_: str, result: Any = None, err: Any = None, **_: Any) -> None:
    if found := _open.pop(id_, None):
        step, frame, token = found
        with suppress(ValueError):  # a task that was dropped is closed in some other context
            here.reset(token)
        step.end(frame, result, err)


def _listen(module: ModuleType) -> None:
    base = importlib.import_module(f"{module.__name__}.span_handlers").BaseSpanHandler
    methods: dict[str, Any] = dict.fromkeys(base.__abstractmethods__, lambda *_, **__: None)
    methods.update(span_enter=_enter, span_exit=_exit, span_drop=_exit)
    if not _handlers:
        handler = type(base)("VqmonSteps", (base,), {"__module__": __name__, **methods})()
        if _handlers.setdefault("root", handler) is handler:
            module.get_dispatcher().add_span_handler(handler)


PATCHES = {"llama_index.core.instrumentation": _listen}
