"""Runs the fold's batches over dictionaries in place of a store."""

from collections import defaultdict

import msgspec

from vqmon_engine.pillars.footprint.carbon.emissions import Intensities
from vqmon_engine.pipeline import additions, reading
from vqmon_engine.pipeline.batch import Deriver
from vqmon_engine.pipeline.enriching import Enricher
from vqmon_engine.pipeline.work import Work
from vqmon_model import facts
from vqmon_model.dimensions import PLACE

_KEYS = {
    facts.Fact: ("ts_us", "id"),
    facts.UnitState: ("unit", "bucket"),
    facts.UnitRow: ("bucket", "unit", "piece"),
    facts.Sum: ("kind", "grain", "bucket", "key"),
}
_BLANKS = {str: "", int: 0, bool: False, float: 1.0}


def sent(id, ts, **fields):
    """A row of `raw_calls`, as the fold reads it."""
    labels = {"app": "shop", "name": "answer", **fields}
    given = {
        "id": id,
        "ts_us": round(ts * 1e6),
        "place": tuple(labels.get(name, "") for name in PLACE),
        "kind": "llm" if "cost_usd" in fields or "model" in fields else "function",
        "status": "ok",
        "has_usage": int("cost_usd" in fields),
        "health": (),
        **{name: {} for name in ("experiments", "tags", "usage", "billing")},
        **{name: value for name, value in fields.items() if name not in PLACE},
    }
    blanks = {field.name: _BLANKS.get(field.type) for field in msgspec.structs.fields(reading.Sent)}
    return reading.Sent(**blanks | given)


class Memory:
    def __init__(self, patch, settings):
        self.rows = {kind: {} for kind in _KEYS}
        self.rows_read = 0
        self._calls, self._ratings, self._awaited = {}, {}, defaultdict(set)
        self._deriver, self._batch = Deriver(Enricher(settings)), 0
        for name in ("sent_calls", "stored", "mentions", "ratings"):
            patch.setattr(reading, name, getattr(self, f"_{name}_of"))
        for name in ("add_verdicts", "add_checks"):
            patch.setattr(additions, name, lambda *_: None)
        patch.setattr(Intensities, "load", lambda *_: None)

    def fold(self, events):
        """Each event is a call from `sent`, or a target, whether it is a call, and its rating."""
        work = Work()
        for event in events:
            if isinstance(event, reading.Sent):
                self._calls[event.ts_us, event.id] = event
                work.add("calls", [event.ts_us], [event.id])
            else:
                self._ratings[event[:2]] = event[2]
                work.add("feedback" if event[1] else "conversations", [], [event[0]])
        self._batch += 1
        written, _ = self._deriver.derive(self, work, self._batch)
        for kind, rows in written.items():
            for row in rows:
                key = tuple(getattr(row, name) for name in _KEYS[kind])
                self.rows[kind][key] = msgspec.json.encode(row)

    def live(self, kind):
        rows = (msgspec.json.decode(row, type=kind) for row in self.rows[kind].values())
        return [row for row in rows if not row.deleted]

    def sums(self):
        """Every entry of every sum that is not zero."""
        return {
            (row.kind, row.grain, row.bucket, row.place, row.variants, row.more, name): value
            for row in self.live(facts.Sum)
            for name, value in (*enumerate(row.v), *row.tallies.items(), *row.latency.items())
            if abs(value) > 1e-9
        }

    def insert(self, table, rows):
        for row in rows if table == "awaited" else ():
            self._awaited[row["id"]].add((row["ts_us"], row["call_id"]))

    def _sent_calls_of(self, _, keys, may_be_hidden):
        return [msgspec.structs.replace(self._calls[key]) for key in keys]

    def _stored_of(self, _, kind, where):
        """Those that the condition names. It may give more, as the store may."""

        def is_named(key):
            if kind is facts.Fact:
                return f'"{key[1]}"' in where or "root_id" in where
            if kind is facts.UnitState:
                buckets = where.partition("bucket IN")[2]
                return f'"{key[0]}"' in where and (
                    not key[1] or not buckets or str(key[1]) in buckets
                )
            return str(key[3]) in where

        found = [row for key, row in self.rows[kind].items() if is_named(key)]
        self.rows_read += len(found)
        return [msgspec.json.decode(row, type=kind) for row in found]

    def _mentions_of(self, _, ids, sent=(), empty=()):
        new_ids = {id_ for _, id_ in sent}
        times = defaultdict(set)
        for ts_us, id_ in self._calls:
            if id_ in ids:
                times[id_].add(ts_us)
        waiting = [key for id_ in new_ids for key in self._awaited.get(id_, ())]
        rated = {id_ for id_ in new_ids if (id_, True) in self._ratings}
        folded = {id_ for ts_us, id_ in sent if (ts_us, id_) in self.rows[facts.Fact]}
        return reading.Mentions(dict(times), waiting, rated, folded)

    def _ratings_of(self, _, ids, *, of_calls):
        return {
            id_: self._ratings[id_, of_calls] for id_ in ids if (id_, of_calls) in self._ratings
        }
