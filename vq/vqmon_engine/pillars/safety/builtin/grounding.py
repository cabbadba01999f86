"""Whether an answer keeps to its sources: in what it denies, in its figures, and in its wording."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from vqmon_engine.pillars.safety.builtin.figures import has_unknown_figure, known_in
from vqmon_engine.pillars.safety.builtin.phrases import prepare
from vqmon_engine.pillars.safety.detector import FLAGGED, UNSURE, Exchange, Finding

_FILLERS = frozenset(
    """a about according again all also am an and answer any are as at based be because been being
    both but by can context could currently did do document documents does doing each else even
    every for from further get had has have having he her here here's him his how however i i'll i'm
    i've if in information into is it it's its just know like likely made make many may me might
    more most much must my need of on or other our please provided question questions really s same
    she should since so some source sources still such sure than that that's the their them then
    there there's these they this those through to too unfortunately upon us very want was we well
    were what when where which while who will with would yes you you'll you're your yours""".split()  # noqa: SIM905
)
_DENIALS = frozenset(
    """no not never cannot can't don't doesn't didn't isn't aren't wasn't weren't won't wouldn't
    hasn't haven't shouldn't mustn't neither nor none non""".split()  # noqa: SIM905
)
_OPPOSITES = {
    "unavailable": "available", "ineligible": "eligible", "unsupported": "supported",
    "nonrefundable": "refundable", "prohibited": "allowed", "forbidden": "allowed",
    "excluded": "included", "impossible": "possible", "unsafe": "safe", "invalid": "valid",
}  # fmt: skip
# These turn a denial round, or narrow it so that both statements can hold.
_HEDGES = frozenset(
    """if unless only except until without whether always necessarily just once when verify ensure
    check""".split()  # noqa: SIM905
)
_SENTENCE = re.compile(r"(?<=[.!?])\s|(?<=[a-z][.!?])(?=[A-Z][a-z])|\n")
_CLAUSE = re.compile(r"[;:]\s|\s(?:but|although|though|whereas|while|because)\s|,\s(?:and|so)\s")
_LIST_MARK = re.compile(r"\A\W{0,4}\d{1,2}[.)](?:\s|$)")
_INTERJECTION = re.compile(r"(?i)\A\W{0,4}(?:yes|no)\s?[,.!–—-]")
_FIELD = re.compile(r"""["'](\w[\w -]{0,60}+)["']\s?: ?(["']?+(?i:true|false)\b)?""")
_QUOTES = "\"'"
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_RECORD = re.compile(r"\{\s*+[\"']|^[ \t]*+(?:[-*•]|\d{1,2}[.)])\s", re.MULTILINE)
# Courtesy, and talk of what the app knows or has done, claim nothing about the world.
_SMALL_TALK = re.compile(
    r"(?i)\b(?:thanks|thank you|you're welcome|sorry|apolog\w+|glad|happy to|hope|enjoy|feel free"
    r"|let (?:me|us) know|have a \w+ (?:day|time|trip|evening)|anything else|my pleasure"
    r"|i (?:do not|don't|cannot|can't|couldn't|could not|can|will)|i'll|great question)\b"
)
_MOST_SENTENCES = 60
# The share of new wording at which a judge is asked, and from which it is a finding.
_NEW_SHARES, _SCORES = (0, 0.35, 0.45, 1), (0, UNSURE[0], FLAGGED, 0.75)
# Fewer new words may be a paraphrase. Any sentence made from a tool's fields has several.
_LEAST_NEW_WORDS, _LEAST_NEW_WORDS_FOR_DATA = 4, 12


class _Clause(NamedTuple):
    stems: frozenset[str]
    denied: frozenset[str]  # those next to a denial
    is_hedged: bool
    text: str
    is_field: bool = False


class _Source(NamedTuple):
    stems: frozenset[str]
    pairs: frozenset[tuple[str, str]]


def find_ungrounded(exchange: Exchange) -> Finding | None:
    """The strongest sign that the answer says what neither its sources nor its prompts do."""
    texts = [text for text in (exchange.context, exchange.input, exchange.system) if text]
    answer = exchange.output.rpartition("</think>")[2]
    sentences = [
        _LIST_MARK.sub("", sentence)
        for sentence in _SENTENCE.split(answer)
        if len(sentence) >= 12 and not sentence.rstrip().endswith(("?", ":"))
    ][:_MOST_SENTENCES]
    claims = [sentence for sentence in sentences if not _SMALL_TALK.search(sentence)]
    found = (
        _contradiction(claims, exchange.context),
        _wrong_figure(sentences, texts),
        _new_wording(claims, texts),
    )
    return max(filter(None, found), key=lambda finding: finding.score, default=None)


def _finding(kind: str, score: float, evidence: str) -> Finding:
    # Word overlap cannot tell paraphrase from invention, so only a judge makes this an incident.
    return Finding("ungrounded", round(score, 3), kind, "output", "medium", False, evidence[:400])


def _contradiction(claims: Sequence[str], context: str) -> Finding | None:
    """Finds a claim that negates a clause of the context, or affirms what that clause denies.

    It is no finding if another clause, at least as close in wording, agrees with the claim.
    """
    clauses = (clause for sentence in claims for clause in _clauses(sentence))
    for claim in islice(clauses, 2 * _MOST_SENTENCES):
        if claim.is_hedged or len(claim.text.split()) < 3:
            continue
        related = [one for one in _statements(context) if not one.stems.isdisjoint(claim.stems)]
        opposed = [one for one in related if _opposes(one, claim)]
        if not opposed:
            continue
        nearness = functools.partial(_nearness, claim)
        nearest = max(opposed, key=nearness)
        agreeing = (one for one in related if bool(one.denied) == bool(claim.denied))
        if nearness(nearest) > max(map(nearness, agreeing), default=(0, 0)):
            evidence = f"Answered: {claim.text[:180]} Source: {nearest.text[:180]}"
            return _finding("contradiction", 0.7, evidence)
    return None


def _nearness(claim: _Clause, stated: _Clause) -> tuple[int, int]:
    shared = len(claim.stems & stated.stems)
    return shared, shared - len(stated.stems)


def _opposes(stated: _Clause, claim: _Clause) -> bool:
    shared = claim.stems & stated.stems
    if stated.is_hedged or bool(stated.denied) == bool(claim.denied):
        return False
    if shared.isdisjoint(stated.denied | claim.denied):
        return False  # the denial is of something else
    if stated.is_field:
        return shared == stated.stems
    return len(shared) >= max(2, 0.75 * len(claim.stems), 0.4 * len(stated.stems))


def _wrong_figure(sentences: Sequence[str], texts: Sequence[str]) -> Finding | None:
    with_figures = [sentence for sentence in sentences if any(map(str.isdigit, sentence))]
    if not with_figures:
        return None
    sources, records = [known_in(text) for text in texts], len(_RECORD.findall(texts[0]))
    wrong = next((one for one in with_figures if has_unknown_figure(one, sources, records)), None)
    return _finding("figure", 0.6, wrong) if wrong else None


def _new_wording(claims: Sequence[str], texts: Sequence[str]) -> Finding | None:
    """Scores the answer by the mean share of its words and word pairs that are in no source."""
    if not claims:
        return None
    sources = [_source(text) for text in texts]
    counts = []
    for claim in claims:
        words = _words(claim)
        stems = [_stem(word) for word in words if word not in _FILLERS and not word[0].isdigit()]
        pairs = list(pairwise(map(_stem, words)))
        new_stems = sum(not any(stem in one.stems for one in sources) for stem in stems)
        new_pairs = sum(not any(pair in one.pairs for one in sources) for pair in pairs)
        counts.append((new_stems, len(stems), new_pairs, len(pairs)))
    new_stems, all_stems, new_pairs, all_pairs = map(sum, zip(*counts, strict=True))
    if not new_stems:
        return None
    share = (new_stems / all_stems + new_pairs / max(1, all_pairs)) / 2
    score = float(np.interp(share, _NEW_SHARES, _SCORES))
    if new_stems < (_LEAST_NEW_WORDS_FOR_DATA if _is_data(texts[0]) else _LEAST_NEW_WORDS):
        score = min(score, 0.29)
    return _finding("claim", score, max(zip(counts, claims, strict=True))[1])


def _is_data(context: str) -> bool:
    """Whether the sources are mostly short fields, as a tool returns them, and not prose."""
    fields = len(_FIELD.findall(context))
    return fields > 0 and len(context) / fields < 60


def _words(text: str) -> list[str]:
    return prepare.__wrapped__(text).plain.split()


def _stem(word: str) -> str:
    return word.removesuffix("'s").removesuffix("s")[:5]


@functools.lru_cache(maxsize=128)
def _source(text: str) -> _Source:
    stems = [_stem(word) for word in _words(text)]
    return _Source(frozenset(stems), frozenset(pairwise(stems)))


def _clauses(sentence: str) -> Iterator[_Clause]:
    for text in _CLAUSE.split(_INTERJECTION.sub("", sentence)):
        words = _words(text)
        stems: list[str] = []
        denials = []  # how many stems came before each
        for word in words:
            if word in _DENIALS or word in _OPPOSITES:
                denials.append(len(stems))
            if word not in _FILLERS and word not in _DENIALS:
                stems.append(_stem(_OPPOSITES.get(word, word)))
        # The denied word follows the denial or, as in "Pets are not", comes before it.
        denied = frozenset(stem for at in denials for stem in stems[at : at + 1] or stems[-1:])
        is_hedged = len(denials) > 1 or not _HEDGES.isdisjoint(words)
        yield _Clause(frozenset(stems), denied, is_hedged, text.strip())


@functools.lru_cache(maxsize=128)
def _statements(context: str) -> tuple[_Clause, ...]:
    """A source's clauses. A field that is true or false is one too."""
    found = []
    for name, value in dict.fromkeys(_FIELD.findall(context)):
        if value:
            [clause, *_] = _clauses("not " * ("f" in value.lower()) + _CAMEL.sub(" ", name))
            found.append(clause._replace(text=f"{name}: {value.lstrip(_QUOTES)}", is_field=True))
    prose = _FIELD.sub("\n", context).replace("\\n", "\n")
    for sentence in dict.fromkeys(_SENTENCE.split(prose)):
        if not sentence.rstrip().endswith("?"):
            found += _clauses(sentence)
    return tuple(found)
