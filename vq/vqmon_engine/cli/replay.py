"""`vqmon replay`."""

import math
import os
import time
from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer
from filelock import FileLock, Timeout

from vqmon import hosts
from vqmon._calls.values import encodable
from vqmon.errors import VqmonError
from vqmon_engine.analysis.replay.contenders import MOST_SYSTEM_CHARS, Target
from vqmon_engine.analysis.replay.results import Results, left_out
from vqmon_engine.analysis.replay.running import Estimate, Replay, Spec
from vqmon_engine.analysis.replay.sample import Drawing
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.cli._asking import ask
from vqmon_engine.cli._filters import parse_where
from vqmon_engine.cli._sections import print_section
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, Filters, From, Json, To, err, out, print_json, progress_bars
from vqmon_engine.ingest.textfiles import open_text
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.quality.settings import http_url
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store
from vqmon_engine.times import iso, parse_period
from vqmon_engine.wording import usd

_BUDGET_USD = 1.0


def _option(panel: str, words: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=words, rich_help_panel=panel, **more)


_NEW, _OLD, _SAMPLE, _SPEND = "The candidate", "The baseline", "The sample", "Spending"
_KEY = "The environment variable that holds its API key."


def command(
    url: Annotated[
        str, _option(_NEW, "An OpenAI-compatible endpoint, such as http://localhost:8000/v1.")
    ],
    model: Annotated[str | None, _option(_NEW, "By default, each call's own.")] = None,
    system: Annotated[str | None, _option(_NEW, "A new system prompt.", metavar="FILE")] = None,
    key_env: Annotated[
        str | None, _option(_NEW, f"{_KEY} At OpenAI, OPENAI_API_KEY and so on.", metavar="NAME")
    ] = None,
    against: Annotated[
        str | None,
        _option(_OLD, "Ask this model, in place of the stored answers.", metavar="MODEL"),
    ] = None,
    against_url: Annotated[str | None, _option(_OLD, "By default, --url.", metavar="URL")] = None,
    against_key_env: Annotated[str | None, _option(_OLD, _KEY, metavar="NAME")] = None,
    start: From = None,
    end: To = None,
    app: App = None,
    where: Filters = None,
    size: Annotated[int, _option(_SAMPLE, "How many calls.", min=1, max=5_000)] = 100,
    seed: Annotated[int, _option(_SAMPLE, "Change it for another draw.", min=0, max=2**32)] = 0,
    golden: Annotated[
        bool, _option(_SAMPLE, "Draw evenly over outcomes, as `vqmon golden` does.", "--golden")
    ] = False,
    unfaithful: Annotated[
        bool, _option(_SAMPLE, "Also prompts that are stored only in part.", "--unfaithful")
    ] = False,
    perturb: Annotated[
        bool,
        _option(_SAMPLE, "Repeat each with typos, other case, spacing and order.", "--perturb"),
    ] = False,
    budget: Annotated[
        float | None,
        _option(_SPEND, "The most to spend, with the judge. By default 1.", min=0, metavar="USD"),
    ] = None,
    max_tokens: Annotated[
        int | None, _option(_SPEND, "The longest answer. By default, the call's own limit.", min=1)
    ] = None,
    timeout_s: Annotated[int, _option(_SPEND, "For one request.", min=1, max=3600)] = 120,
    judge: Annotated[bool, _option(_SPEND, "Ask the judge, if one is set up.")] = True,
    dry_run: Annotated[bool, _option(_SPEND, "Only estimate the spend.", "--dry-run")] = False,
    yes: Annotated[bool, _option(_SPEND, "Send without asking.", "--yes")] = False,
    as_json: Json = False,
) -> None:
    """Send real, redacted calls to another model or system prompt, and compare the answers.

    It estimates the spend and asks first. Run again, it resumes and pays nothing twice.
    """
    if not (model or system or perturb or against):
        raise VqmonError("say what to try: --model, --system or --perturb")
    if (against_url or against_key_env) and not against:
        raise VqmonError("name the baseline's model with --against")
    if budget is not None and not math.isfinite(budget):
        raise VqmonError("--budget is a number of dollars")
    candidate = Target(url, model, system and _system_prompt(system), _key(url, key_env, "--"))
    baseline = None
    if against:
        key = candidate.api_key  # reused only for the same endpoint
        if against_key_env or against_url not in (None, url):
            key = _key(against_url or url, against_key_env, "--against-")
        baseline = Target(against_url or url, against, None, key)
    settings = load_settings()
    scope = Scope(*parse_period(start, end), parse_where(where, app, settings))
    drawing = Drawing(size, seed, unfaithful, golden)
    spec = Spec(
        candidate, baseline, scope, (start, end), drawing, perturb, judge, max_tokens, timeout_s
    )
    with open_store(settings) as store:
        catch_up(store, settings)
        try:
            lock = FileLock(settings.home / f"replay-{spec.id}.lock", mode=0o600).acquire(timeout=0)
        except Timeout:
            raise VqmonError("this replay is already running") from None
        with lock:
            replay = Replay(Context(store, settings, time.time()), spec)
            estimate = _announce(replay, budget, settings.section("safety", SafetySettings))
            if dry_run:
                if as_json:
                    print_json({"id": replay.id, "calls": len(replay.calls), **estimate._asdict()})
                return
            if estimate.requests and not yes and not ask("Send them?"):
                raise VqmonError("nothing was sent. --yes sends without asking.")
            results = _run(replay, _BUDGET_USD if budget is None else budget)
    if as_json:
        print_json(results.plain())
    else:
        _show(replay, results)
    if results.state != "done":
        err.print("It stopped at its budget. Run it again with a larger --budget to go on.")
        raise typer.Exit(1)


def _key(url: str, variable: str | None, prefix: str) -> str | None:
    """Errors quote neither the URL nor the variable's name, as either may be a key by mistake."""
    try:
        parts = urlsplit(http_url(url))
    except ValueError:
        raise VqmonError(f"{prefix}url is a base URL, such as http://localhost:8000/v1") from None
    if variable is None:
        provider = parts.scheme == "https" and hosts.provider_at(parts.hostname or "")
        return os.environ.get(f"{provider.replace('-', '').upper()}_API_KEY") if provider else None
    if not os.environ.get(variable):
        raise VqmonError(f"{prefix}key-env takes the name of a variable that is set, not the key")
    return os.environ[variable]


def _system_prompt(path: str) -> str:
    text = ""
    with open_text(path) as file:
        for line in file.lines():
            text += line.replace("\r\n", "\n").replace("\r", "\n")
            if len(text) > MOST_SYSTEM_CHARS:
                raise VqmonError(f"{path} has over {MOST_SYSTEM_CHARS:,} characters")
    if not text.strip():
        raise VqmonError(f"{path} is empty")
    return encodable(text.strip())


def _say(lines: Iterable[str]) -> None:
    for line in filter(None, lines):
        err.print(printable(line), soft_wrap=True)


def _announce(replay: Replay, budget: float | None, safety: SafetySettings) -> Estimate:
    scope = replay.spec.scope
    if not replay.calls and not replay.ledger.answers:
        _say(left_out(replay))
        raise VqmonError(
            f"no model request from {iso(scope.start)} to {iso(scope.end)} can be replayed. Check "
            "--from, --to and --where, and that VQMON_SAMPLE_RATE is above 0."
        )
    estimate = replay.estimate()
    if replay.ledger.answers:
        spent = usd(replay.ledger.spent_usd)
        _say([f"Begun at {iso(replay.started)}, it has spent {spent}. --seed starts anew."])
    if not estimate.requests:
        return estimate
    for one in replay.contenders:
        if budget is not None and not one.is_priced and not one.is_own:
            raise VqmonError(f"{one.caveat} Or leave out --budget.")
    places = ", ".join(
        dict.fromkeys(f"{one.chat.model} at {one.chat.endpoint}" for one in replay.contenders)
    )
    limit = _BUDGET_USD if budget is None else budget
    lines = [f"{estimate.requests:,} requests, for {len(replay.calls):,} calls, go to {places}."]
    if safety.moderation:
        lines.append("Their prompts and answers also go to your moderation endpoint.")
    if estimate.likely_usd is not None:
        is_short = replay.ledger.spent_usd + estimate.likely_usd > limit
        lines.append(
            f"They cost about {usd(estimate.likely_usd)}, and {usd(estimate.most_usd)} at most. "
            f"The budget is {usd(limit)}{', so it will probably stop early' * is_short}."
        )
    _say([*left_out(replay), *lines, *replay.caveats()])
    return estimate


def _run(replay: Replay, budget_usd: float) -> Results:
    Results(replay, "unfinished").save()  # the period is fixed before anything is paid for
    state = "unfinished"
    try:
        with progress_bars() as bars:
            is_done = replay.run(budget_usd, lambda done, total: bars("replay", done, total))
        state = "done" if is_done else "out of budget"
    finally:
        results = Results(replay, state)
        results.save()
    return results


def _show(replay: Replay, results: Results) -> None:
    baseline, candidate = results.names
    out.print(printable(f"Candidate: {candidate}. Baseline: {baseline}."), soft_wrap=True)
    for table in results.tables():
        rows = table["rows"]
        print_section(table["title"], list(rows[0]), (list(row.values()) for row in rows))
    out.print()
    for note in results.notes():
        out.print(printable(note), soft_wrap=True)
    spent = "" if results.spent_usd is None else f"It spent {usd(results.spent_usd)}. "
    out.print(f"\n{spent}The answers are side by side on the page, at /?replay={replay.id}")
