"""Street addresses. A model knows places but not house numbers, so rules join the two."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vqmon_engine.models.entities import Entity

# Our own placeholders are one token, and no part of an address.
_TOKEN = re.compile(r"\[[A-Z_]+\]|\d+(?:[.,:]\d+)+|#?\w+(?:['’\-/]\w+)*")
_NUMBER = re.compile(r"#?\d{1,6}[A-Za-z]?(?:[\-/]\d{1,4}[A-Za-z]?)?|\d+(?:st|nd|rd|th)")
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")
_POSTCODE = re.compile(r"[A-Z]{1,2}\d[A-Z\d]?|\d[A-Z][A-Z\d]")
_STREET = re.compile(
    r"street|st|str|road|rd|avenue|ave|av|avda|boulevard|blvd|lane|ln|drive|dr|court|ct|way|place"
    r"|square|sq|terrace|close|crescent|highway|hwy|parkway|pkwy|circle|trail|alley|gardens|rue"
    r"|chemin|allée|quai|via|viale|corso|piazza|strada|calle|avenida|carrera|paseo|plaza|rua|rúa"
    r"|praça|ul|ulica|út|utca|trg|улица|ул|проспект|\w*(?:stra(?:ss|ß)e|gasse|platz|straat|gracht)"
    r"|\w{3,}(?:str|weg|allee|laan|plein|vägen|gatan|veien|vej|gade|katu|vegur|braut|stræti)"
)
_UNIT = frozenset({"apt", "apartment", "suite", "ste", "unit", "flat", "floor", "box", "psc"})
_POST_BOX = re.compile(r"\bP\.? ?O\.? Box \d+|\b(?:PSC|Unit) \d+,? Box \d+|\b[AFD]PO A[AEP] \d{5}")
# As typed in a chat, where only the plainest words for a street or a flat prove anything.
_UNCAPITALISED = re.compile(
    r"\d{1,5}(?: (?!(?:the|a|of|on|in|to|and|or|for|lanes?|ways?|miles?|k?m|minutes?)\b)"
    r"[^\W\d]+){1,3}?"
    r"(?: (?:street|road|avenue|boulevard)|(?: \d+)?,?\s+(?:apt\.?|suite) \d+)\b"
)
_ANNOUNCING = re.compile(
    r"(?i)\b(?:(?:add?resse?|anschrift|dirección|indirizzo)(?: is| ist| est| es| è|\"? ?:)"
    r"|(?:live[sd]?|living|resides?|located) (?:at|on|in)"
    r"|(?:ship(?:ped)?|deliver(?:ed)?|mail(?:ed)?|moved?) (?:it |them |this )?to)[\s\"*]++"
)
_PARTICLES = frozenset({"de", "del", "della", "des", "di", "do", "da", "du", "la", "le", "van"})
_JOINT = re.compile(r"[ \t]*+,?[ \t]*+(?:\r?\n[ \t]*+,?[ \t]*+)?")
_MOST_WORDS = 4  # between a house number and the word that marks its street
_MOST_AFTER = 14


class _Word(NamedTuple):
    start: int
    end: int
    text: str
    entity: str
    gap: str  # before it, without the point of an abbreviation

    def is_number(self) -> bool:
        return _NUMBER.fullmatch(self.text) is not None

    def is_street(self) -> bool:
        return _STREET.fullmatch(self.text.lower()) is not None

    def is_proper(self) -> bool:
        is_capitalised = self.text[0].isupper() and self.text != "I"
        return is_capitalised or (bool(self.entity) and self.text[0].isalpha())


def find_addresses(text: str, entities: Sequence[Entity]) -> Iterator[tuple[int, int]]:
    """From the house number to the country. They may overlap."""
    yield from (match.span() for match in _POST_BOX.finditer(text))
    words, done = _words(text, entities), 0
    announced = {match.end() for match in _ANNOUNCING.finditer(text)}
    for at, word in enumerate(words):
        street = _street_by(words, at) if at >= done and word.is_number() else None
        if street is None and at >= done and word.start in announced:
            street = _numbered_name(words, at)
        if street is None and at >= done and (typed := _UNCAPITALISED.match(text, word.start)):
            street = at, next(n for n in range(at, len(words)) if words[n].end >= typed.end())
        if street:
            first, last = street
            while first and words[first].gap == " " and _leads(words[first - 1]):
                first -= 1
            done = _end(words, last) + 1
            yield words[first].start, words[done - 1].end


def _words(text: str, entities: Sequence[Entity]) -> list[_Word]:
    kinds = {at: kind for start, end, kind in entities for at in range(start, end)}
    words: list[_Word] = []
    for match in _TOKEN.finditer(text):
        gap = text[words[-1].end : match.start()] if words else "\n\n"
        before = words[-1].text.lower() if words else ""
        if before in _UNIT or (before in ("str", "ul", "av", "avda", "ул") or before[-3:] == "str"):
            gap = gap.removeprefix(".")
        elif len(before) <= 4 and gap.startswith(".,"):
            gap = gap[1:]
        words.append(_Word(*match.span(), match[0], kinds.get(match.start(), ""), gap))
    return words


def _street_by(words: list[_Word], at: int) -> tuple[int, int] | None:
    """The words of the street whose house number is at `at`, with that number."""
    is_year = _YEAR.fullmatch(words[at].text) is not None
    for step in (1, -1):
        name: list[_Word] = []
        for place in range(at + step, at + step * (_MOST_WORDS + 1), step):
            if not 0 <= place < len(words) or words[max(place, place - step)].gap != " ":
                break
            word = words[place]
            if not (word.is_proper() or word.is_street() or _is_filler(word)):
                break
            name.append(word)
            is_named = any(one.is_proper() and not one.is_street() for one in name)
            is_compound = word.is_street() and word.is_proper() and len(word.text) > 9
            if is_compound or (is_named and any(map(_Word.is_street, name))):
                return min(at, place), max(at, place)
        if name and name[0].is_proper() and _is_address(words, at, step, name, is_year):
            far = at + step * max(n for n, word in enumerate(name, 1) if word.is_proper())
            return min(at, far), max(at, far)
    return None


def _numbered_name(words: list[_Word], at: int) -> tuple[int, int] | None:
    """After "my address is", any name with a number will do."""
    if not (words[at].is_number() or words[at].is_proper()):
        return None
    stretch = words[at : _end(words, at) + 1]
    is_dated = all(_YEAR.fullmatch(word.text) for word in stretch if word.is_number())
    has_name = any(word.is_proper() for word in stretch)
    return (at, at) if has_name and not (is_dated and not stretch[0].is_number()) else None


def _is_filler(word: _Word) -> bool:
    return word.text.lower() in _PARTICLES or (word.is_number() and word.text[-1] in "tdh")


def _is_address(words: list[_Word], at: int, step: int, name: list[_Word], is_year: bool) -> bool:
    """With no word for a street: a name and a number that a flat's number or a town follows."""
    after = words[max(at, at + step * len(name)) + 1 :][:2]
    if not after or not _JOINT.fullmatch(after[0].gap):
        return False
    if after[0].text.lower() in _UNIT and after[-1].is_number():
        return True
    has_town = after[0].gap != " " and any(word.entity == "place" for word in after)
    # "France 12, Spain 9" goes on with a number, and "Paris 2024, France" is an event.
    return has_town and not is_year and name[0].entity != "" and not _is_score(after)


def _is_score(after: list[_Word]) -> bool:
    return (
        len(after) == 2 and after[1].gap == " " and len(after[1].text) < 4 and after[1].is_number()
    )


def _leads(word: _Word) -> bool:
    return word.is_number() or word.text.lower() in _UNIT


def _end(words: list[_Word], last: int) -> int:
    for place in range(last + 1, min(len(words), last + 1 + _MOST_AFTER)):
        word = words[place]
        is_label = place + 1 < len(words) and words[place + 1].gap.startswith(":")
        if not _JOINT.fullmatch(word.gap) or is_label:
            break
        if _leads(word) or word.is_street() or _POSTCODE.fullmatch(word.text):
            last = place
        elif word.is_proper():
            # Any sentence starts with a capital.
            if "\n" in word.gap and not (word.entity or (word.text.isupper() and word.text[1:])):
                break
            last = place
        elif not _is_filler(word):
            break
    return last
