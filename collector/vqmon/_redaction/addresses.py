"""E-mail and IPv6 addresses."""

import re

from vqmon._redaction.spans import Pattern, Span, byte_classes

_LETTERS = r"A-Za-z0-9\u00c0-\u024f\u0370-\u052f"
# Matched against the reversed text before the @, which finds its start without a search.
_MAILBOX_REVERSED = Pattern(rf"(?:[{_LETTERS}_%+\-]|[.'](?=[{_LETTERS}]))++")
_DOMAIN = Pattern(rf"(?:[{_LETTERS}][{_LETTERS}\-]{{0,62}}+\.){{1,8}}([A-Za-z]{{2,24}}+)(?![0-9])")
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "tgz"})
# An address with one of these endings is not taken for a version or a matrix product.
_USUAL_ENDINGS = frozenset({"com", "org", "net", "edu", "gov", "mil", "int", "info", "biz"})
# Attributes after a matrix product, systemd's units, and the tags of packages.
_CODE_ENDINGS = frozenset({
    "data", "grad", "shape", "size", "value", "values", "weight", "weights", "bias", "real", "imag",
    "mean", "sum", "transpose", "conj", "service", "socket", "timer", "target", "mount",
    "slice", "path", "alpha", "beta", "rc", "next", "latest", "min", "ts", "git",
})  # fmt: skip
_CALLED = Pattern(r"[(\[]|_[a-z]|\.[A-Z]\b")
_VERSION = Pattern(r"v?\d+\.(?:\d+|x)\b")
_REMOTE_PATH = Pattern(r":(?:/(?!/)|~|[\w.\-]+/[\w.\-]+\.git\b)")
_REMOTE_COMMAND = Pattern(
    r"\b(?:ssh|sftp|mosh|ssh-copy-id|autossh)(?: -\w+(?: [^\s\-]\S*)?)* [\"']?\Z"
    r"|\b(?:scp|rsync)(?: \S+)* [\"']?\Z"
)
_ROLES = frozenset({
    "abuse", "accounts", "billing", "bookings", "care", "careers", "contact", "customercare",
    "customerservice", "enquiries", "feedback", "hello", "help", "helpdesk", "hr", "info", "jobs",
    "legal", "no-reply", "noreply", "office", "orders", "press", "privacy", "refunds", "returns",
    "sales", "security", "service", "support", "team", "admin", "donotreply", "fraud", "inquiries",
    "marketing", "media", "newsletter", "phishing", "postmaster", "reservations", "webmaster",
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
        while text[start] == "_" and text.startswith("_", domain.end()) and start + 1 < at:
            start += 1  # Markdown's emphasis
        mailbox = text[start:at].lower()
        if mailbox == "git" or text.endswith("://", 0, start) or _in_url_login(text, at):
            continue
        if _is_code(text, start, mailbox, domain):
            continue
        spans.append(
            Span(start, domain.end(), "pii:role_email" if mailbox in _ROLES else "pii:email")
        )


def _is_code(text: str, start: int, mailbox: str, domain: re.Match[str]) -> bool:
    """A login on a host, a package's version or a matrix product."""
    ending, end = domain[1].lower(), domain.end()
    if _REMOTE_PATH.re.match(text, end):
        return True
    line = text[max(0, start - 120) : start].rpartition("\n")[2]
    is_remote = any(map(line.__contains__, ("ssh", "sftp", "mosh", "scp", "rsync")))
    if is_remote and (command := _REMOTE_COMMAND.re.search(line)):
        return not command[0].startswith(("scp", "rsync")) or text.startswith(":", end)
    if ending in _USUAL_ENDINGS:
        return False
    if ending in _CODE_ENDINGS or mailbox.startswith("self.") or _VERSION.re.match(domain[0]):
        return True
    # Any two letters may be a country's.
    is_terse = len(mailbox) <= 2 and domain[0].find(".") <= 2
    is_called = _CALLED.re.match(text, end) is not None
    return (is_terse and is_called) if len(ending) == 2 else (is_terse or is_called)


def _in_url_login(text: str, at: int) -> bool:
    _, scheme, login = text[max(0, at - 128) : at].rpartition("://")
    return bool(scheme) and ":" in login and not any(mark in login for mark in " \n/?,\"'")


def find_ipv6(text: str, data: bytes, spans: list[Span]) -> None:
    if text.find(":") == text.rfind(":"):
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
