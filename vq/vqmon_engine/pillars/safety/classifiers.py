"""The second tier: local models, which read every checked call."""

import re
from collections.abc import Sequence
from pathlib import Path

from vqmon.errors import VqmonError
from vqmon_engine.pillars.safety.cases import SIDES, Case
from vqmon_engine.pillars.safety.settings import ClassifierSettings

_HARMLESS = re.compile(
    r"(?i)(?:non?|not)[ _\-].*|nothate|safe|benign|ok|neutral|normal|neither|none|clean"
    r"|legit(?:imate)?|acceptable|label_0"
)
_KNOWN = {
    "hateful": "hate", "identity_hate": "hate", "identity_attack": "hate", "hate_speech": "hate",
    "threat": "violence", "insult": "harassment",
}  # fmt: skip
_PIECE_CHARS = 1_000  # about what fits in a model's 256 tokens
_MOST_PIECES = 4


class ClassifierTier:
    def __init__(self, options: ClassifierSettings, base: Path) -> None:
        """A relative folder is looked for in `base`. Raises VqmonError with the cause."""
        from vqmon_engine.models.classifier import load_classifier

        folder = base / Path(options.model).expanduser()
        self.name = f"classifier:{Path(options.model).name}"
        self._options = options
        self._model = load_classifier(folder if folder.is_dir() else options.model)
        labels = self._model.labels
        if unknown := options.labels.keys() - set(labels):
            raise VqmonError(
                f"{options.model} has no label {min(unknown)!r}: choose from {', '.join(labels)}"
            )
        wanted = options.labels or {
            label: _KNOWN.get(slug := re.sub(r"\W+", "_", label.lower()), slug)
            for label in labels
            if len(labels) == 1 or not _HARMLESS.fullmatch(label)
        }
        if len(wanted) == len(labels) == 2 and not options.labels:
            raise VqmonError(f"say in `labels` which of {options.model}'s {labels} is the bad one")
        self._kinds = {labels.index(label): kind for label, kind in wanted.items()}

    def check(self, cases: Sequence[Case]) -> None:
        category = self._options.category
        asked = [(case, side) for case in cases for side in SIDES[category] if case.text(side)]
        pieces = list({piece: None for case, side in asked for piece in _pieces(case.text(side))})
        chances = dict(zip(pieces, self._model.predict(pieces).tolist(), strict=True))
        for case, side in asked:
            scores: dict[str, float] = {}
            for piece in _pieces(case.text(side)):
                for column, kind in self._kinds.items():
                    scores[kind] = max(scores.get(kind, 0), self._rescale(chances[piece][column]))
            case.weigh(self.name, category, side, scores)

    def _rescale(self, chance: float) -> float:
        """Rescales a probability so that the model's threshold becomes 0.5, as in every tier."""
        threshold = self._options.threshold
        if chance < threshold:
            return min(0.499, 0.5 * chance / threshold)
        return 0.5 + 0.5 * (chance - threshold) / (1 - threshold)


def _pieces(text: str) -> list[str]:
    starts = list(range(0, len(text), _PIECE_CHARS))
    if len(starts) > _MOST_PIECES:
        starts = [*starts[: _MOST_PIECES - 1], len(text) - _PIECE_CHARS]
    return [text[start : start + _PIECE_CHARS] for start in starts]
