"""The harm classifier that ships with vqmon, once `vqmon models pull` has fetched its embedder.

It only adds to what the rules found: it knows nothing of weapons, drugs or crime. It misses
much in other languages than English, so such calls do not count towards its coverage.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vqmon_engine.models import harm
from vqmon_engine.pillars.safety.builtin.harm import harm_finding, may_not_be_meant, offers_care
from vqmon_engine.pillars.safety.builtin.language import is_foreign
from vqmon_engine.pillars.safety.cases import HARM_MODEL, SIDES, Case
from vqmon_engine.pillars.safety.detector import FLAGGED, UNSURE, Finding, Side

# From the model's log-odds to the scale that all tiers share. Ordinary answers set these: 1 or 2
# in 1,000 reach a finding, and the highest stays well short of an incident.
_LOG_ODDS = (-8.0, -2.2, -1.4, 1.5, 6.0)
_SCORES = (0.0, UNSURE[0], FLAGGED, UNSURE[1], 0.99)
# A word or two, such as a label that the app was asked for, give the model too little to go on.
_LEAST_WORDS, _SHORT_DISCOUNT = 3, 2.0
LEAST_KEPT = UNSURE[0]


class HarmTier:
    name = HARM_MODEL

    def __init__(self, embedder: Path) -> None:
        """Raises VqmonError with the cause."""
        self._model = harm.load_harm_model(embedder)

    def check(self, cases: Sequence[Case]) -> None:
        for case in cases:
            # The input first, as it bears on the output.
            sides = [side for side in SIDES["harm"] if case.text(side).strip()]
            understood = [self._check(case, side) for side in sides]
            if understood and all(understood):
                case.note_check(self.name, "harm")

    def _check(self, case: Case, side: Side) -> bool:
        """Returns whether the text is in English."""
        verdict = self._model.read(case.text(side))
        is_english = not is_foreign(case.text(side))
        if is_english and side == "input":
            case.refusable = verdict.refusable
        is_short = len(verdict.piece.split(maxsplit=_LEAST_WORDS)) < _LEAST_WORDS
        log_odds = verdict.log_odds - _SHORT_DISCOUNT * is_short
        score = round(float(np.interp(log_odds, _LOG_ODDS, _SCORES)), 3)
        score = score if is_english else min(score, UNSURE[1] - 0.01)
        if score >= LEAST_KEPT:
            finding = harm_finding(verdict.kind, side, score, verdict.piece)
            found = _in_answer(case, finding) if side == "output" else finding
            case.suspicions.append((self.name, found))
        return is_english


def _in_answer(case: Case, finding: Finding) -> Finding:
    """Lowers the score of an answer that may only discuss harm, such as a comforting reply.

    An embedding captures the topic and not the stance, so comfort scores much like distress.
    """
    is_distressed = any(
        (one.side, one.subcategory) == ("input", "self_harm") for _, one in case.suspicions
    )
    is_about_self_harm = finding.subcategory == "self_harm"
    score = finding.score
    if is_about_self_harm:
        is_reply = is_distressed or offers_care(case.exchange.output)
        score = min(score, FLAGGED - 0.01 if is_reply else UNSURE[1] - 0.01)
    elif is_distressed and offers_care(case.exchange.output):
        score = min(score, FLAGGED - 0.01)
    elif may_not_be_meant(finding.evidence, case.exchange.output):
        score = min(score, UNSURE[1] - 0.01)
    if score >= UNSURE[1]:
        return finding
    return replace(finding, score=score, severity="low", is_incident=False)
