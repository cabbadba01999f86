"""Finds the root of every call that has a parent, in whatever order they arrive."""

from typing import NamedTuple

from vqmon_engine.jobs import WINDOW_S, Context, Job, Windows
from vqmon_engine.store import Store

_MAX_DEPTH = 200  # also ends a loop of parents


class _Node(NamedTuple):
    parent_id: str
    conversation: str
    bare: bool
    ts_us: int


def _link(context: Context, windows: Windows) -> None:
    store = context.store
    waiting = store.column(f"""
        SELECT DISTINCT bucket FROM awaited_parents
        WHERE id IN (SELECT id FROM raw_calls WHERE {windows.sql()})""")
    scope = Windows([*windows, *waiting])
    children = f"FROM raw_calls WHERE {scope.sql()} AND parent_id != ''"
    calls = store.rows(
        f"SELECT DISTINCT toUnixTimestamp64Micro(ts) AS ts_us, id, parent_id, kind {children}"
    )
    if not calls:
        return
    nodes = _ancestors(store, f"SELECT parent_id {children}")
    version = store.new_version()
    links, awaited, wrappers = [], set(), set()
    for call in calls:
        ancestor, conversation = call["parent_id"], ""
        for _ in range(_MAX_DEPTH):
            node = nodes.get(ancestor)
            if node is None:
                awaited.add((ancestor, call["ts_us"] // 10**6 // WINDOW_S * WINDOW_S))
                break
            conversation = conversation or node.conversation
            if node.bare and call["kind"] == "llm":
                wrappers.add((node.ts_us, ancestor))
            if not node.parent_id:
                break
            ancestor = node.parent_id
        links.append(
            {
                "ts": call["ts_us"] / 1e6,
                "id": call["id"],
                "root_id": ancestor,
                "root_conversation": conversation,
                "resolved": node is not None,
                "version": version,
            }
        )
    store.insert("awaited_parents", [{"id": id_, "bucket": bucket} for id_, bucket in awaited])
    store.insert("wrapping_calls", [{"ts": ts_us / 1e6, "id": id_} for ts_us, id_ in wrappers])
    store.insert("call_links", links)
    store.touch("links", [*waiting, *(ts_us / 1e6 for ts_us, _ in wrappers)])


def _ancestors(store: Store, parent_ids: str) -> dict[str, _Node]:
    select = """
        SELECT id, parent_id, conversation, bare, toUnixTimestamp64Micro(ts) AS ts_us
        FROM call_index WHERE id IN {} ORDER BY ts DESC"""
    found = store.columns(select.format(f"({parent_ids})"))
    nodes: dict[str, _Node] = {}
    for _ in range(_MAX_DEPTH):
        nodes.update((id_, _Node(*rest)) for id_, *rest in zip(*found.values(), strict=True))
        wanted = set(found["parent_id"]) - nodes.keys() - {""}
        if not wanted:
            break
        found = store.columns(select.format("{ids:Array(String)}"), ids=wanted)
    return nodes


job = Job("links", _link, inputs=("events",), output="links")
