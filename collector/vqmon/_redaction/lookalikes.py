"""Finds matches that are not real data: placeholders from tutorials, and chance matches.

They are redacted like the rest, so a mistake here loses an incident but stores nothing in clear.
"""

import string
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from vqmon._redaction import labels
from vqmon._redaction.escapes import plain
from vqmon._redaction.spans import Pattern, Span, byte_classes

# RFC 2606, and what people write in its place.
_DOMAIN = Pattern(
    r"(?:.*\.)?(?:example|test|invalid|localhost|(?:(?:my|your|some|the|fake)-?)?"
    r"(?:example|sample|test|domain|company|(?:web)?site|business|organi[sz]ation|school"
    r"|university|college|foo|xyz)(?:name)?(?:\.(?:co|com|ac|org|edu))?\.[a-z]+"
    r"|(?:my|your)-?(?:app|e?mail|server|store|shop|provider)\.[a-z]+)"
)
_MAILBOX = Pattern(
    r"(?:your|my|some|recipient|sender|receiver|example|sample|test|dummy|fake)"
    r"(?:[._\-]?(?:e?mail|user|name|address|account|id)){0,3}\d?"
    r"|you|user\d?|user[._\-]?name|name|email|someone|somebody|foo|abc|xyz|x{3,}"
    r"|first(?:name)?[._\-]?last(?:name)?"
)
_DOE = Pattern(r"j(?:ohn|ane)?[._\-]?doe\d*@(?:e?mail|gmail|yahoo|hotmail|outlook|abc)\.com")
# Kept for fiction in North America, Britain and Australia.
_PHONE = Pattern(
    r"1?(?:555\d{7}|123\d{7}|(?:\d{3})?555(?:01\d\d|1212|1234|5678|4321|(\d)\1{3})|\d{3}1234567)"
    r"|(?:0|440?)(?:7700900|2079460|1632960|1[1-6]14960|11[3-8]4960)\d{3}|(?:0|61)\d5550\d{4}"
)
_AMOUNT = Pattern(r"[1-9]\d?(?:[ .]\d{3})+")
# From the test pages of payment providers.
_CARD = Pattern(
    r"400000\d{0,3}0000\d+|4012888888881881|4917610000000000|4000056655665556|2223003122003222"
    r"|5200828282828210|378282246310005|371449635398431|378734493671000|6011000990139424"
    r"|30569309025904|38520000023237|3530111333300000|3566002020360505|6200000000000005"
    r"|5425233430109903|4444333322221111"
)
_SSN = Pattern(r"078051120|219099999|\d{3}456789|98765432\d|(\d)\1\1(\d)\2(\d)\3{3}")
# The examples in the IBAN registry, which every tutorial copies.
_IBANS = frozenset({
    "de89370400440532013000", "gb82west12345698765432", "gb29nwbk60161331926819",
    "fr1420041010050500013m02606", "nl91abna0417164300", "es9121000418450200051332",
    "it60x0542811101000000123456", "be68539007547034", "ch9300762011623852957",
    "at611904300234573201", "no9386011117947", "ie29aibk93115212345678",
})  # fmt: skip
_JWT_IO = "eyJzdWIiOiIxMjM0NTY3ODkwIiwibmFtZSI6IkpvaG4gRG9lIi"  # the subject 1234567890, John Doe
_DEFAULT_LOGIN = Pattern(
    r"(postgres(?:ql)?|root|admin|guest|mysql|mongo(?:db)?|redis|rabbit(?:mq)?|neo4j|minio(?:admin)?"
    r"|airflow|elastic|user|test|dev|app|demo):(?:\1|example|test|dev|pass\d*|1234\d*)@"
)
_LEET = str.maketrans("@4$503", "aassoe")
_CALLED_AN_EXAMPLE = Pattern(
    r"(?i)(?:\b(?:example|sample|dummy|fake|hypothetical)(?: of)?(?: an?)?(?: \w+){0,2}"
    r"|\b(?:for example|for instance|e\.g\.|such as|something like)[,:]?(?: an?(?: \w+)?)?)"
    r"[ _\"'`*]{1,4}pass(?:word|phrase)[^\n]{0,12}\Z"
)
_SHAPES = byte_classes({"0": string.digits, " ": " ", "a": string.ascii_letters + "?"})


def lookalikes(text: str, spans: list[Span], is_given: Callable[[str], bool]) -> set[Span]:
    """`is_given` says whether the app gave a value to the model, which then did not make it up."""
    return _chance_figures(text, spans).union(
        span for span in spans if _is_stand_in(text, span, is_given)
    )


def _is_stand_in(text: str, span: Span, is_given: Callable[[str], bool]) -> bool:
    value, kind = plain(text[span.start : span.end]), span.kind.partition(":")[2]
    bare = "".join(filter(str.isalnum, value[:200])).lower()
    if kind.endswith("email"):
        mailbox, _, domain = (address := value.lower()).rpartition("@")
        return any(
            pattern.re.fullmatch(part)
            for pattern, part in ((_DOMAIN, domain), (_MAILBOX, mailbox), (_DOE, address))
        )
    if kind.endswith("phone"):
        if _AMOUNT.re.fullmatch(value) and not labels.names_a_phone(text, span.start):
            return True
        return bool(_PHONE.re.fullmatch(bare)) or _is_a_pattern(bare[-9:])
    if kind == "card":
        return bool(_CARD.re.fullmatch(bare)) or _is_a_pattern(bare) or len(set(bare[:-1])) <= 3
    if kind == "ssn":
        return bool(_SSN.re.fullmatch(bare)) or _is_a_pattern(bare)
    if kind == "iban":
        return bare in _IBANS or "123456789" in bare
    if kind == "password":
        before = plain(text[max(0, span.start - 80) : span.start])
        if _DEFAULT_LOGIN.re.fullmatch(f"{before.rpartition('://')[2]}{value}@".lower()):
            return True
        is_made_up = "passwo" in value.lower().translate(_LEET) or _is_a_pattern(bare)
        return (is_made_up or bool(_CALLED_AN_EXAMPLE.re.search(before))) and not is_given(value)
    return kind != "ip" and ("EXAMPLE" in value or _JWT_IO in value or _is_a_pattern(bare))


def _is_a_pattern(value: str) -> bool:
    """Nearly all of it counts up, counts down or repeats, as 1234567890 and abcdef123456 do."""
    steps = Counter(ord(b) - ord(a) for a, b in pairwise(value))
    return max(steps[1], steps[-1], steps[0]) >= 0.75 * (len(value) - 1)


def _chance_figures(text: str, spans: list[Span]) -> set[Span]:
    """In a table, one long number in thirty passes for a card, and any three may form a phone's."""
    figures = [span for span in spans if text[span.start : span.end].replace(" ", "").isdigit()]
    if not figures:
        return set()
    shapes = text.encode("ascii", "replace").translate(_SHAPES)
    found = Counter(shapes[start:end] for start, end, _ in figures)
    # Real cards nearly all pass the checksum, and numbers of another sort seldom do.
    is_rare = {shape: shapes.count(shape) >= 5 * count for shape, count in found.items()}
    chance = set()
    for span in figures:
        start, end, kind = span
        around = shapes[max(0, start - 30) : start] + shapes[end : end + 30]
        is_among_figures = b"a" not in around and around.count(b"0") >= 8
        if kind == "pii:card":
            is_in_a_row = is_among_figures and b"0 " + shapes[start:end] in shapes[start - 2 : end]
            is_chance = is_rare[shapes[start:end]] or (is_in_a_row and len(figures) == 1)
            is_chance = is_chance and not labels.said(labels.CARD_WORD, text, start)
        else:
            is_chance = kind.endswith("phone") and is_among_figures and text[start] != "0"
            is_chance = is_chance and not labels.speaks_of_phones(text, start)
        if is_chance:
            chance.add(span)
    return chance
