"""Named entities, by any ONNX token classifier with labels such as B-PER and I-LOC."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vqmon_engine.models.loading import ModelError, TextModel

_WINDOW_TOKENS = 256
_OVERLAP_TOKENS = 24  # a name at a window's edge is read again, with its context
_KINDS = {
    "person": ("PER", "PERSON", "NAME", "GIVENNAME", "SURNAME", "FIRSTNAME", "LASTNAME"),
    "place": ("LOC", "LOCATION", "GPE", "FAC", "CITY", "STREET", "ADDRESS"),
}
_KIND_OF = {label: kind for kind, labels in _KINDS.items() for label in labels}


class Entity(NamedTuple):
    start: int
    end: int
    kind: str  # person, place or other


class EntityModel:
    def __init__(self, folder: Path) -> None:
        self._model = TextModel(folder, _WINDOW_TOKENS)
        names = self._model.config().get("id2label") or {}
        labels = {int(n): str(name).upper().rpartition("-")[2] for n, name in names.items()}
        self._kinds = {n: _KIND_OF.get(of, "other") for n, of in labels.items() if of != "O"}
        if next(self._model.run(["A test."])).ndim != 2 or "person" not in self._kinds.values():
            raise ModelError(f"{folder} finds no names: it has no label such as PER for each token")

    def __call__(self, text: str) -> list[Entity]:
        """Whole words, in order. All of the text is read, however long."""
        entities: list[Entity] = []
        for start, end, kind in sorted(self._tokens(text)):
            while start and _goes_on(text, start):
                start -= 1
            while end < len(text) and _goes_on(text, end):
                end += 1
            last = entities[-1] if entities else None
            if last and start < last.end:
                # A word's tokens may disagree. "person" wins, as a missed name is the worst error.
                entities[-1] = Entity(last.start, max(end, last.end), _graver(last.kind, kind))
            elif last and last.kind == kind and text[last.end : start] in ("", " ", "-"):
                entities[-1] = last._replace(end=end)
            else:
                entities.append(Entity(start, end, kind))
        return entities

    def _tokens(self, text: str) -> Iterator[Entity]:
        position = 0
        while position < len(text):
            window = text[position : position + _WINDOW_TOKENS * 16]
            places, logits = self._model.run_by_token(window)
            columns = logits.argmax(axis=1).tolist()
            tokens = [(*at, n) for at, n in zip(places, columns, strict=False) if at[0] < at[1]]
            for start, end, column in tokens:
                if column in self._kinds:
                    yield Entity(position + start, position + end, self._kinds[column])
            is_last = position + len(window) == len(text) and len(places) < _WINDOW_TOKENS
            if is_last or len(tokens) <= 2 * _OVERLAP_TOKENS:
                position += len(window)
            else:
                position += tokens[-_OVERLAP_TOKENS][0]


def _goes_on(text: str, at: int) -> bool:
    """Whether a word spans this place. Chinese and Japanese have no spaces to end it."""
    pair = text[at - 1 : at + 1]
    return pair.isalpha() and max(pair) < "\u2e80"


def _graver(one: str, other: str) -> str:
    return min(one, other, key=("person", "place", "other").index)


@functools.lru_cache(maxsize=2)
def load_entity_model(folder: Path) -> EntityModel:
    """Raises VqmonError with the cause."""
    return EntityModel(folder)
