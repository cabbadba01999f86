"""E-mail and IPv6 addresses."""

from vqmon._redaction.spans import Pattern, Span, byte_classes

_LETTERS = r"A-Za-z0-9\u00c0-\u024f\u0370-\u052f"
# Matched against the reversed text before the @, which finds its start without a search.
_MAILBOX_REVERSED = Pattern(rf"(?:[{_LETTERS}_%+\-]|[.'](?=[{_LETTERS}]))++")
_DOMAIN = Pattern(rf"(?:[{_LETTERS}][{_LETTERS}\-]{{0,62}}+\.){{1,8}}([A-Za-z]{{2,24}}+)(?![0-9])")
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "tgz"})
_ROLES = frozenset({
    "abuse", "accounts", "billing", "bookings", "care", "careers", "contact", "customercare",
    "customerservice", "enquiries", "feedback", "hello", "help", "helpdesk", "hr", "info", "jobs",
    "legal", "no-reply", "noreply", "office", "orders", "press", "privacy", "refunds", "returns",
    "sales", "security", "service", "support", "team",
})  # fmt: skip

_HEX = byte_classes({"h": "0123456789abcdefABCDEF", ":": ":"})
_IPV6 = Pattern(r"(?<![\w:])[0-9A-Fa-f]{3,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?<!:)(?!\w|:\w)")


def find_emails(text: str, spans: list[Span]) -> None:
    floor = 0
    while (at := text.find("@", floor)) >= 0:
        before = text[max(floor, at - 128) : at]
        floor = at + 1
        domain = _DOMAIN.re.match(text, floor)
        if not domain or domain[1].lower() in _FILE_TYPES:
            continue
        if not (match := _MAILBOX_REVERSED.re.match(before[::-1])):
            continue
        start = at - match.end()
        mailbox = text[start:at].lower()
        if mailbox == "git" or text.endswith("://", 0, start) or _in_url_login(text, at):
            continue
        spans.append(
            Span(start, domain.end(), "pii:role_email" if mailbox in _ROLES else "pii:email")
        )


def _in_url_login(text: str, at: int) -> bool:
    _, scheme, login = text[max(0, at - 128) : at].rpartition("://")
    return bool(scheme) and ":" in login and not any(mark in login for mark in " \n/?,\"'")


def find_ipv6(text: str, data: bytes, spans: list[Span]) -> None:
    if data.count(b":") < 2:
        return
    classes = data.translate(_HEX)
    position = 0
    while (found := classes.find(b"hhh:", position)) >= 0:
        position = found + 4
        match = _IPV6.re.match(text, max(0, found - 1)) or _IPV6.re.match(text, found)
        if match and _is_ipv6(match[0]):
            spans.append(Span(*match.span(), "pii:ip"))
            position = match.end()


def _is_ipv6(candidate: str) -> bool:
    groups = candidate.split(":")
    gaps = groups.count("")
    if gaps == 0:
        return len(groups) == 8 and any(map(str.isdigit, candidate))
    # Slices such as [100::2] and names such as Face::add have too little in them.
    is_long = len(groups) > 3 or candidate.lower().startswith("fe80")
    return gaps == 1 and is_long and any(map(str.isdigit, candidate))
