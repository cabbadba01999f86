"""The dimensions that people filter and split figures by, and what each is in SQL."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from vqmon.errors import VqmonError
from vqmon_model.dimensions import PLACE, VARIANTS_SQL

# `calls` stands for `raw_calls` and `call_events`, `units` for `units` and `unit_figures`, and
# `sums` for the views of sums. Only in `facts` and `units` does a call inherit its parent's labels.
Source = Literal["calls", "facts", "units", "sums"]

_PLACES = tuple(name for name in PLACE if name not in ("request_model", "pool"))
DIMENSIONS = (*_PLACES, "segment", "variant", "user", "conversation")
TAG = "tags."
_IN_SUMS = (*_PLACES, "variant")


def checked(dimension: str, ids: bool = False) -> str:
    """`ids` allows `id` too."""
    known = [*DIMENSIONS, *["id"] * ids]
    if dimension in known or (dimension.startswith(TAG) and dimension != TAG):
        return dimension
    if dimension == "id":
        raise VqmonError("id picks single calls, so only `calls`, `export` and `delete` take it")
    likely = difflib.get_close_matches(dimension, known, 1, 0.75) or [TAG + dimension]
    hint = f" Did you mean {likely[0]}?" * (dimension.isidentifier() and dimension != "tags")
    raise VqmonError(f"{dimension!r} is no dimension. Use {', '.join(known)} or tags.KEY.{hint}")


def quoted(text: str) -> str:
    """Braces and dollars are escaped too, or they could be taken for placeholders."""
    escapes = {"\\": "\\\\", "'": "\\'", "{": "\\x7b", "$": "\\x24"}
    return "'" + text.encode(errors="replace").decode().translate(str.maketrans(escapes)) + "'"


def _variants(source: Source, of: str) -> str:
    if source == "calls":
        return VARIANTS_SQL.replace("experiments", of + "experiments")
    return of + "variants"


def key_sql(dimension: str, source: Source, alias: str = "") -> str:
    """A row's one value of the dimension, or '' for none. Groups by it add up to the whole."""
    of = alias + "." * bool(alias)
    if dimension.startswith(TAG):
        return f"{of}tags[{quoted(dimension.removeprefix(TAG))}]"
    if dimension == "variant":
        return f"arrayStringConcat({_variants(source, of)}, ', ')"
    if dimension == "conversation" and source == "units":
        return f"if(startsWith({of}unit, 'c:'), substring({of}unit, 3), '')"
    if dimension == "name" and source == "facts":
        return f"{of}root_name"
    if dimension in PLACE and source == "facts":
        return f"{of}place[{PLACE.index(dimension) + 1}]"
    return of + checked(dimension, ids=True)


@dataclass(frozen=True)
class Where:
    """A row must have one of the given values of each dimension."""

    values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def parse(
        cls, texts: Iterable[str] | None, app: str | None = None, ids: bool = False
    ) -> "Where":
        """Each text is DIMENSION=VALUE. An empty value picks the rows that have none."""
        values: dict[str, tuple[str, ...]] = {"app": (app,)} if app else {}
        for text in texts or ():
            dimension, equals, value = text.partition("=")
            if not equals or dimension.endswith(("!", "<", ">")):
                raise VqmonError(f"a filter is DIMENSION=VALUE, such as user=ada, not {text!r}")
            dimension = checked(dimension.strip(), ids)
            values[dimension] = tuple(dict.fromkeys([*values.get(dimension, ()), value]))
        return cls(values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __str__(self) -> str:
        return ", ".join(f"{name}={' or '.join(own)}" for name, own in self.values.items())

    @property
    def app(self) -> str | None:
        """The one app that it names, if it does."""
        apps = self.values.get("app", ())
        return apps[0] if len(apps) == 1 and apps[0] else None

    def is_by_app(self) -> bool:
        """Whether it filters by at most one app, so it can apply to alerts and incidents too."""
        return len(self.values) == (self.app is not None)

    def texts(self) -> list[str]:
        return [f"{name}={value}" for name, own in self.values.items() for value in own]

    def fits_sums(self, of_units: bool = False) -> bool:
        """Whether the sums keep these dimensions apart. Those of units also know `segment`."""
        return self.values.keys() <= {*_IN_SUMS, *["segment"] * of_units}

    def sql(self, source: Source, alias: str = "") -> str:
        conditions = []
        for dimension, own in self.values.items():
            listed = ", ".join(map(quoted, own))
            condition = f"{key_sql(dimension, source, alias)} IN ({listed})"
            if dimension == "variant":  # also as the arm alone, or as `experiment:arm`
                names = "[v, replaceOne(v, ': ', ':'), substring(v, position(v, ': ') + 2)]"
                variants = _variants(source, alias + "." * bool(alias))
                condition += f" OR arrayExists(v -> hasAny({names}, [{listed}]), {variants})"
            conditions.append(f"({condition})")
        return " AND ".join(conditions) or "1"


EVERYTHING = Where()
