"""Card, bank account, social security and phone numbers, and IPv4 addresses."""

import re
from itertools import pairwise

from vqmon._redaction.spans import Pattern, Span, byte_classes

_CLASSES = byte_classes({"0": "0123456789", ".": ".", " ": " -()/"})
# Seven digits or more with little between them, or a short IPv4 address. The leading literal
# lets the engine skip to the next digit.
_RUN = re.compile(rb"0(?:(?:[ .]{0,3}+0){6,}+|0{0,2}+\.0{1,3}+\.0{1,3}+\.0++)")
_REACH = 48  # how far before a number a word such as "phone" still speaks of it

_START = r"(?<![A-Za-z0-9])(?<![0-9][.,])(?<![A-Za-z0-9]-)"
_END = r"(?![A-Za-z0-9]|[.\-][0-9])"
_CARD = Pattern(
    r"(?<![A-Za-z0-9+])(?<![0-9]\.)(?<![0-9A-Fa-f]{4}-)"
    r"(?:\d{12,19}|\d{4}([ .\-])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4,5}(?:\1\d{1,4}){0,2}))"
    r"(?![A-Za-z0-9]|[.\-][0-9])"
)
_DOUBLED = str.maketrans("0123456789", "0246813579")  # for Luhn's checksum
_ISSUED = Pattern(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[1-5]|2[2-7])\d{14}|(?:3[47]\d\d|2131|1800)\d{11}"
    r"|3[05689]\d{12,17}|(?:5[06-8]|6\d|06)\d{10,17}|8[12]\d{14}"
)
_SSN = Pattern(_START + r"(?!000|666)\d{3}([ .\-]?)(?!00)\d\d\1(?!0000)\d{4}" + _END)
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = Pattern(rf"(?<![A-Za-z0-9])(?<![0-9]\.)(?:{_OCTET}\.){{3}}{_OCTET}(?![A-Za-z0-9]|\.\d)")
_IBAN = Pattern(r"(?<![A-Za-z0-9])([A-Za-z]{2})\d\d(?=[ \-]?[A-Za-z0-9]{4})")
_IBAN_LENGTHS = {
    country: length
    for length, countries in {
        15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI",
        20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV", 22: "BG BH CR DE GB GE IE ME RS VA",
        23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG", 25: "LY PT ST",
        26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
        29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
    }.items()
    for country in countries.split()
}  # fmt: skip

_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"
_AMERICAN_PHONE = Pattern(
    _START + r"(?:(?:\+|00)?1[ .\-]?)?"
    r"(?:\((\d{3})\)[ \-]?\d{3}[ .\-]?|(\d{3})(?:-\d{3}-|\.\d{3}\.)|([2-9]\d\d) [2-9]\d\d[ \-])"
    r"\d{4}" + _EXTENSION + _END
)
_PHONE = Pattern(
    _START + r"(?P<number>(?:\(?\+ ?)?(?:\(\d{1,5}\)|\d{1,15}+\)?)"
    r"(?:(?:[ .\-/]| - )?(?:\(\d{1,5}\)|\d{1,12}+)){0,7})(?<=\d)" + _EXTENSION + _END
)
_DATE_OR_AMOUNT = Pattern(
    r"(?:(?:19|20)\d\d([./\-])[01]?\d\1[0-3]?\d|[0-3]?\d([./\-])[0-3]?\d\2(?:19|20)\d\d)(?: .*)?"
    r"|(?:1[5-9]|20)\d\d ?[\-/] ?(?:1[5-9]|20)\d\d|\+?\d+\.\d+|\d{5}-\d{4}|\d+00 ?- ?\d+00"
    r"|\d{1,3}(?:[ .]\d{3})*[ .]000|\d\d?\.\d\d ?- ?\d\d?\.\d\d|\d(?: \d)+"
)
_TOLL_FREE = Pattern(r"(?:(?:00)?1)?8(?:00|33|44|55|66|77|88)\d{7}|(?:0|44|49)80[08]\d{6,7}")

# A bracket before a word marks one of our own placeholders, which says nothing of its neighbours.
_PHONE_WORD = Pattern(
    r"(?i)(?<![a-z\[])(?:(?:tele|cell)?phone|tel|tél|tel[eé]fono?|mobile?|cell|fax|call(?:ing)?"
    r"|dial|ring|text|sms|whatsapp|hotline|landline|desk|messages?|answering|reach(?:ed)?"
    r"|contact|(?:my|his|her|their|your) (?:\w+ )?number)(?![a-z])"
)
_PLAIN_PHONE_WORD = Pattern(
    r"(?i)(?<![a-z\[])(?:(?:tele|cell)?phone|tel|mobile|fax|whatsapp|(?:call|text|reach) (?:me|us)"
    r"|my number)(?![a-z])"
)
_PHONE_WORD_AFTER = Pattern(r"(?i)[ \-(]{1,2}(?:office|fax|mobile|cell|home|work)\b")
_CARD_WORD = Pattern(r"(?i)(?<![a-z\[])(?:card|cc|visa|mastercard|amex|maestro|debit|credit)")
_SSN_WORD = Pattern(r"(?i)(?<![a-z\[])(?:ssn|social(?: security)?|ss#|itin|taxpayer)(?![a-z])")
_OTHER_LABEL = Pattern(
    r"(?i)(?<![a-z])(?:order|invoice|tracking|ticket|case|ref(?:erence)?|confirmation|booking"
    r"|serial|isbn(?:-1[03])?|sku|ean|upc|imei|id|version|build|section|part|transaction"
    r"|timestamp|licen[cs]e|account|routing|policy|code|zip)"
    r"(?: (?:number|no|id|code))?(?: is)?[ :#=.\"'*`]{0,6}$|[$€£¥] ?$"
)


def find_numbers(text: str, data: bytes, spans: list[Span]) -> None:
    for run in _RUN.finditer(data.translate(_CLASSES)):
        start, end = run.span()
        is_short = end - start < 14 and text[start - 1 : start] != "+"
        if is_short and _DATE_OR_AMOUNT.re.fullmatch(text, start, end):
            continue
        if (iban := _iban_around(text, start)) is not None:
            spans.append(iban)
            start = iban.end
        # The margins take in a leading "(+" and a trailing extension.
        low, high = max(0, start - 3), end + 14
        found = [*_cards(text, start, high), *_ssns(text, start, high), *_ipv4s(text, start, high)]
        found = sorted(span for span in found if span.start < end)
        spans += found
        for span in [*found, Span(high, high, "")]:
            if span.start - low >= 7:
                spans += _phones(text, low, span.start, end)
            low = span.end


def _said(word: Pattern, text: str, start: int) -> bool:
    return word.re.search(text, max(0, start - _REACH), start) is not None


def _iban_around(text: str, run_start: int) -> Span | None:
    for match in _IBAN.re.finditer(text, max(0, run_start - 24), run_start + 8):
        if length := _IBAN_LENGTHS.get(match[1].upper()):
            start = match.start()
            stretch = text[start : start + length + length // 4 + 1]
            places = [place for place, char in enumerate(stretch) if char not in " -"][:length]
            code = "".join(stretch[place] for place in places)
            if len(code) == length and code.isascii() and code.isalnum():
                number = "".join(str(int(char, 36)) for char in code[4:] + code[:4])
                if int(number) % 97 == 1 and start + places[-1] >= run_start:
                    return Span(start, start + places[-1] + 1, "pii:iban")
    return None


def _cards(text: str, position: int, limit: int) -> list[Span]:
    spans = []
    while match := _CARD.re.search(text, position, limit):
        start, position = match.start(), match.start() + 4
        groups = match[0].split(match[1]) if match[1] else [match[0]]
        # The last group may be an expiry month or a security code.
        for count in range(len(groups), 0, -1):
            digits = "".join(groups[:count])
            if 12 <= len(digits) <= 19 and _is_card(digits, text, start):
                position = start + len(digits) + count - 1
                spans.append(Span(start, position, "pii:card"))
                break
            if len(digits) <= 16 and count > 1 and len(groups[count - 1]) == 4:
                break
    return spans


def _is_card(digits: str, text: str, start: int) -> bool:
    doubled = digits[-2::-2].translate(_DOUBLED)
    if sum(map(int, digits[::-2] + doubled)) % 10 or len(set(digits)) == 1:
        return False
    # One number in ten passes the checksum, so an order number needs more than that.
    is_in_a_name = start > 1 and text[start - 1] in "-_/" and text[start - 2].isalpha()
    if is_in_a_name or _said(_OTHER_LABEL, text, start):
        return bool(_ISSUED.re.fullmatch(digits)) and _said(_CARD_WORD, text, start)
    return bool(_ISSUED.re.fullmatch(digits)) or _said(_CARD_WORD, text, start)


def _ssns(text: str, start: int, limit: int) -> list[Span]:
    return [
        Span(*match.span(), "pii:ssn")
        for match in _SSN.re.finditer(text, start, limit)
        if _said(_SSN_WORD, text, match.start())
        or (match[1] == "-" and not _said(_OTHER_LABEL, text, match.start()))
    ]


def _ipv4s(text: str, start: int, limit: int) -> list[Span]:
    return [
        Span(*match.span(), "pii:ip")
        for match in _IPV4.re.finditer(text, start, limit)
        if not match[0].startswith(("0.", "127.", "255."))
        and not _said(_OTHER_LABEL, text, match.start())
    ]


def _phones(text: str, low: int, limit: int, run_end: int) -> list[Span]:
    matches = [
        match
        for match in _AMERICAN_PHONE.re.finditer(text, low, limit)
        if match.start() < run_end and not _said(_OTHER_LABEL, text, match.start())
    ]
    # "+49 301 234 5678" ends like an American number, and must be taken whole.
    matches += [
        match
        for match in _PHONE.re.finditer(text, low, limit)
        if match.start() < run_end and _is_phone(match["number"], text, *match.span())
    ]
    return [
        Span(*match.span(), "pii:toll_free_phone" if _is_toll_free(match[0]) else "pii:phone")
        for match in matches
    ]


def _is_toll_free(number: str) -> bool:
    return _TOLL_FREE.re.fullmatch("".join(filter(str.isdigit, number))) is not None


def _is_phone(number: str, text: str, start: int, end: int) -> bool:
    digits = sum(map(str.isdigit, number))
    if not 7 <= digits <= 15 or _DATE_OR_AMOUNT.re.fullmatch(number) or _IPV4.re.match(number):
        return False
    if number.startswith(("+", "(+")) and not number.startswith(("+ ", "+0")):
        return digits >= 9 or _said(_PHONE_WORD, text, start)
    if digits > 13 or _said(_OTHER_LABEL, text, start):
        return False
    has_area_code = number[0] == "(" and number.find(")") in (3, 4) and digits >= 8
    has_trunk_prefix = number.lstrip("(")[0] == "0" and 9 <= digits <= 12 and not number.isdigit()
    if has_area_code or (has_trunk_prefix and _is_grouped_like_a_phone(number)):
        return True
    if number.isdigit() and (digits < 10 or number[0] == "1" or text[start - 1 : start] == "="):
        return _said(_PLAIN_PHONE_WORD, text, start)  # likelier a size, an id or a Unix time
    return _said(_PHONE_WORD, text, start) or _PHONE_WORD_AFTER.re.match(text, end) is not None


def _is_grouped_like_a_phone(number: str) -> bool:
    """Unlike a row of decimals, a count from 01 or a binary number."""
    groups = re.findall(r"\d+", number)
    counts_up = all(int(b) - int(a) == 1 for a, b in pairwise(groups))
    return min(map(len, groups)) >= 2 and not counts_up and not set("".join(groups)) <= {"0", "1"}
