"""Reads sampled replies: the user's rules, and the health that the SDK did not see."""

import re
from collections import defaultdict

from vqmon._health import output_health
from vqmon.errors import VqmonError
from vqmon_engine.jobs import Context, Windows
from vqmon_engine.pillars.quality.settings import QualitySettings, Rule
from vqmon_engine.store import Store, StoreError
from vqmon_engine.store.binding import literal

_TEXT = "assumeNotNull(output_text)"
_CHARS = f"coalesce(output_chars, lengthUTF8({_TEXT}))"
_WORDS = rf"countMatches({_TEXT}, '\\S+')"
_REDACTED = "arrayExists(flag -> NOT startsWith(flag, 'input:'), flags)"
# A text is shorter than its reply if it was redacted, or if its sender kept only the start.
_WHOLE = f"(lengthUTF8({_TEXT}) >= {_CHARS} OR ({_REDACTED} AND NOT endsWith({_TEXT}, '…')))"
_WANTS_JSON = "startsWith(params['response_format'], 'json')"
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana, Han


def check(context: Context, windows: Windows) -> None:
    store = context.store
    checked, failed = rule_columns(context) or (_those({}), _those({}))
    replies = f"FROM raw_calls FINAL WHERE {windows.calls()} AND output_text IS NOT NULL"
    unhealthy = _text_health(store, replies)
    health = {problem: f"id IN {literal(ids)}" for problem, ids in unhealthy.items()}
    version = store.new_version("call_checks")
    # Nothing is swept: a call whose text has expired keeps the results that it had.
    store.execute(f"""
        INSERT INTO call_checks (ts, id, text_health, rules_checked, rules_failed, version)
        SELECT ts, id, {_those(health)}, {checked}, {failed}, {version}
        {replies}""")


def rule_columns(context: Context) -> tuple[str, str] | None:
    """SQL for the rules that apply to a call, and for those that it fails. None without rules."""
    rules = context.settings.section("quality", QualitySettings).rules
    for name, rule in rules.items():
        _try_pattern(context.store, name, rule)
    checked = {name: _applies(rule) for name, rule in rules.items()}
    failed = {name: f"{checked[name]} AND NOT ({_passes(rule)})" for name, rule in rules.items()}
    return (_those(checked), _those(failed)) if rules else None


def _text_health(store: Store, replies: str) -> dict[str, list[str]]:
    found = store.columns(f"""
        SELECT id, output_text, {_WANTS_JSON} AND {_WHOLE} AND NOT {_REDACTED} AS wants_json,
            notEmpty(tool_calls) OR match(finish_reason, '(?i)^(tool|function)_') AS has_tool_calls
        {replies} AND status = 'ok' AND kind IN ('llm', 'function')
            AND NOT has(health, 'refused')""")
    unhealthy = defaultdict(list)
    for id_, text, wants_json, has_tool_calls in zip(*found.values(), strict=True):
        for problem in output_health(
            text, finish_reason=None, wants_json=wants_json, has_tool_calls=has_tool_calls
        ):
            unhealthy[problem].append(id_)
    return unhealthy


def _those(conditions: dict[str, str]) -> str:
    """An array of the names whose condition holds."""
    names = ", ".join(f"if({test}, {literal(name)}, '')" for name, test in conditions.items())
    return f"arrayFilter(found -> found != '', CAST([{names}], 'Array(String)'))"


def _applies(rule: Rule) -> str:
    tests = ["status = 'ok'", f"(empty(tool_calls) OR {_TEXT} != '')"]
    tests.append("parent_id = ''" if rule.name is None else f"name = {literal(rule.name)}")
    if rule.app is not None:
        tests.append(f"app = {literal(rule.app)}")
    counts_words = rule.min_words is not None or rule.max_words is not None
    if counts_words or rule.format or rule.pattern or rule.required:
        tests.append(_WHOLE)
    if rule.format:
        # A placeholder in the place of a number breaks JSON that was sound.
        tests.append(f"(NOT {_REDACTED} OR isValidJSON({_TEXT}))")
    return " AND ".join(tests)


def _passes(rule: Rule) -> str:
    bounds = {
        f"{_CHARS} >=": rule.min_chars,
        f"{_CHARS} <=": rule.max_chars,
        f"{_WORDS} >=": rule.min_words,
        f"{_WORDS} <=": rule.max_words,
    }
    tests = [f"{test} {bound}" for test, bound in bounds.items() if bound is not None]
    if rule.format:
        tests.append(f"isValidJSON({_TEXT})")
    if rule.pattern:
        tests.append(_matches(rule.pattern))
    tests += [_matches(_any_of(word)) for word in rule.required]
    if rule.forbidden:
        tests.append(f"NOT {_matches(_any_of(*rule.forbidden))}")
    return " AND ".join(tests)


def _matches(pattern: str) -> str:
    # The store's engine is RE2, which takes linear time whatever the pattern.
    return f"match({_TEXT}, {literal(pattern)})"


def _any_of(*phrases: str) -> str:
    """A pattern for whole words in any case, with any spacing between them."""

    def edge(char: str, anchor: str) -> str:
        return rf"(?:{anchor}|[^\pL\pN])" if char.isalnum() and not _UNSPACED.match(char) else ""

    options = [
        edge(words[0][0], "^") + r"\s+".join(map(re.escape, words)) + edge(words[-1][-1], "$")
        for words in map(str.split, phrases)
    ]
    either_apostrophe = re.sub("['’]", "['’]", "|".join(options))
    return f"(?i)(?:{either_apostrophe})"


def _try_pattern(store: Store, name: str, rule: Rule) -> None:
    if rule.pattern:
        try:
            store.value(f"SELECT match(materialize('a'), {literal(rule.pattern)})")
        except StoreError as error:
            if "CANNOT_COMPILE_REGEXP" not in str(error):
                raise
            raise VqmonError(
                f"bad setting quality.rules.{name}.pattern = {rule.pattern!r}: it is not RE2 "
                "syntax, which has no look-around and no back-references"
            ) from None
