"""Hangs each call in its tree, at any depth and in whatever order the calls arrive.

A fact carries all that its children need to know, so only parents are read, never whole trees.
"""

from collections.abc import Collection

from vqmon_engine.jobs import WINDOW_S, Windows
from vqmon_engine.pipeline.ledger import Ledger
from vqmon_engine.pipeline.sums import label_hash
from vqmon_engine.store import Store
from vqmon_engine.store.binding import among
from vqmon_model.dimensions import NAME
from vqmon_model.facts import Fact

_OUTLIVES_S = 3600  # how far outside its root's span a tree is looked for, if that root changes


def bucket_of(fact: Fact) -> int:
    return fact.ts_us // (WINDOW_S * 10**6) * WINDOW_S


def link(
    store: Store, ledger: Ledger, fresh: Collection[Fact], waiting: Collection[tuple[int, str]]
) -> None:
    """`fresh` calls were just read. `waiting` calls (time, id) lacked a `fresh` ancestor."""
    above: dict[str, str] = {}  # for each call to place, the ancestor to go on from
    for fact in fresh:
        _start(fact, ledger.old.get(fact.id))
        if fact.parent_id:
            above[fact.id] = fact.parent_id
    ledger.load((id_ for _, id_ in waiting), {id_: [ts_us] for ts_us, id_ in waiting})
    below = [one for _, id_ in waiting if (one := ledger.get(id_)) and not one.resolved]
    for fact in (*below, *_under_changed_roots(ledger, fresh)):
        above.setdefault(fact.id, fact.root_id)
    ledger.load(above.values())
    placed = [ledger.edit(id_) for id_ in above]
    while above:
        _place_line(ledger, above)
    for fact in (*fresh, *placed):
        if fact.tags:
            fact.tags_key = f"{label_hash(tuple(sorted(fact.tags.items()))):x}"
    wrappers = {fact.bare_above for fact in placed if fact.kind == "llm"} - {""}
    ledger.load(wrappers)
    wrapping = [fact for fact in ledger.edit_all(wrappers) if not fact.wraps]
    for fact in wrapping:
        fact.wraps, fact.is_request = True, fact.has_usage
    # These two inserts are correct even if this batch is never committed.
    wrapping += [fact for fact in fresh if fact.wraps and fact.id in ledger.old]
    store.insert("wrapping_calls", [{"ts": fact.ts_us / 1e6, "id": fact.id} for fact in wrapping])
    store.insert(
        "awaited",
        [{"id": f.root_id, "ts_us": f.ts_us, "call_id": f.id} for f in placed if not f.resolved],
    )


def _start(fact: Fact, old: Fact | None) -> None:
    fact.root_id, fact.root_name, fact.root_bucket = fact.id, fact.place[NAME], bucket_of(fact)
    if old is not None:
        fact.has_children = old.has_children
        if old.wraps:
            fact.wraps, fact.is_request = True, fact.has_usage


def _under_changed_roots(ledger: Ledger, fresh: Collection[Fact]) -> list[Fact]:
    """A span that was taken for a root gets a parent once that arrives."""
    roots = [
        old
        for fact in fresh
        if (old := ledger.old.get(fact.id)) and old.has_children and not old.parent_id
        if (old.ts_us, old.digest) != (fact.ts_us, fact.digest)
    ]
    if not roots:
        return []
    around = Windows(
        max(0, time)
        for root in roots
        for time in range(
            bucket_of(root) - _OUTLIVES_S,
            bucket_of(root) + min(int(root.duration_s or 0), 86_400) + _OUTLIVES_S,
            WINDOW_S,
        )
    )
    ids = {root.id for root in roots}
    found = ledger.load_where(f"{around.sql()} AND {among('root_id', ids)} AND parent_id != ''")
    return [fact for fact in found if fact.root_id in ids and fact.id not in ids]


def _place_line(ledger: Ledger, above: dict[str, str]) -> None:
    """Take one call out of `above`, with those of its ancestors that are in it, and place them."""
    line = [above.popitem()]
    while line[-1][1] in above:
        line.append((line[-1][1], above.pop(line[-1][1])))
    is_loop = any(id_ == line[-1][1] for id_, _ in line)
    for id_, ancestor_id in reversed(line):
        fact, ancestor = ledger.new[id_], ledger.get(ancestor_id)
        if ancestor is None:
            fact.root_id, fact.resolved = ancestor_id, False
        elif is_loop:  # parents that name each other: the line ends here
            fact.root_id, fact.resolved, is_loop = fact.id, True, False
        else:
            _inherit(fact, ancestor)
            if not ancestor.has_children:
                ledger.edit(ancestor_id).has_children = True


def _inherit(fact: Fact, ancestor: Fact) -> None:
    fact.root_id, fact.resolved = ancestor.root_id, ancestor.resolved
    fact.root_name, fact.root_bucket = ancestor.root_name, ancestor.root_bucket
    fact.conversation = fact.conversation or ancestor.conversation
    fact.segment = fact.segment or ancestor.segment
    if ancestor.tags:
        fact.tags = ancestor.tags | fact.tags
    if ancestor.user and not fact.user:
        fact.user, fact.user_group = ancestor.user, ancestor.user_group
    if not fact.bare_above:
        is_bare = ancestor.kind == "llm" and not ancestor.has_usage
        fact.bare_above = ancestor.id if is_bare else ancestor.bare_above
