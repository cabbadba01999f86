"""One way to look into dicts and SDK objects alike, which runs none of the app's code."""

from collections.abc import Callable, Sequence
from types import MemberDescriptorType
from typing import Any

Fields = dict[str, Any]

_NOTHING: Fields = {}  # shared: never written to
_MAX_CLASSES = 2000  # some apps make classes on the fly
models: set[type] = set()  # the classes that `fields` has found to be plain pydantic models
_viewers: dict[type, Callable[[Any], Fields]] = {}


def fields(value: Any) -> Fields:
    """The stored fields of `value`. Properties are left alone: they may raise, or do I/O."""
    kind = type(value)
    if kind is dict:
        return value  # type: ignore[no-any-return]
    if value is None:
        return _NOTHING
    try:
        if kind in models:
            extra = value.__pydantic_extra__
            return {**value.__dict__, **extra} if extra else value.__dict__
        return (_viewers.get(kind) or _choose_viewer(kind))(value)
    except Exception:  # half-built, or without a __dict__
        return _NOTHING


def items(value: Any) -> Sequence[Any]:
    """`value` if it is a list or tuple, else empty. An iterator is never consumed."""
    kind = type(value)
    return value if kind is list or issubclass(kind, (list, tuple)) else ()


def total(*counts: Any) -> int | None:
    """The sum of the counts that were reported, or None if none was."""
    known = [count for count in counts if type(count) is int]
    return sum(known) if known else None


def _choose_viewer(kind: type) -> Callable[[Any], Fields]:
    if len(models) + len(_viewers) > _MAX_CLASSES:
        models.clear()
        _viewers.clear()
    declared = {name: member for base in kind.__mro__[::-1] for name, member in vars(base).items()}
    if "__pydantic_extra__" in declared:
        if declared["__getattribute__"] is object.__getattribute__:
            models.add(kind)
            return fields
        viewer = _instance_dict
    elif issubclass(kind, dict):
        viewer = _plain_dict
    elif "__slots__" in declared and not kind.__dictoffset__:
        slots = {name: m for name, m in declared.items() if type(m) is MemberDescriptorType}
        viewer = lambda value: _slot_values(slots, value)  # noqa: E731
    elif kind.__dictoffset__ and not issubclass(kind, type):
        viewer = _instance_dict
    else:
        viewer = _opaque
    _viewers[kind] = viewer
    return viewer


def _plain_dict(value: Any) -> Fields:
    return dict(dict.items(value))


def _instance_dict(value: Any) -> Fields:
    stored = object.__getattribute__(value, "__dict__")
    return stored if type(stored) is dict else _NOTHING


def _opaque(value: Any) -> Fields:
    return _NOTHING


def _slot_values(slots: dict[str, MemberDescriptorType], value: Any) -> Fields:
    found = {}
    for name, slot in slots.items():
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found
