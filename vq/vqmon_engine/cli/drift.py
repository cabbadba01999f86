"""`vqmon drift`."""

from collections import defaultdict

import typer

from vqmon_engine.analysis.drift import summary
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.compute import catch_up
from vqmon_engine.cli.shell import App, From, Json, To, out, print_json
from vqmon_engine.settings import load_settings
from vqmon_engine.store import Row, open_store
from vqmon_engine.times import iso, parse_period

_EXAMPLES_SHOWN = 3
_TIMES = ("ts", "since", "since_earliest", "since_latest", "ended")
_STATES = ("drifting", "steady", "learning", "too few users")


def command(start: From = None, end: To = None, app: App = None, as_json: Json = False) -> None:
    """Show what has drifted in the last 7 days, with examples. Exits 1 if any drift still lasts."""
    since, until = parse_period(start, end)
    settings = load_settings()
    with open_store(settings) as store:
        catch_up(store, settings, "drift")
        findings = summary.findings(store, since, until, app)
        series = summary.standing(store, since, until, app)
        [latest] = store.rows("SELECT maxOrNull(bucket) AS call FROM call_sums WHERE grain = 3600")
        error = store.value("SELECT error FROM job_status WHERE job = 'drift'")
    if as_json:
        report = {
            "findings": map(_with_iso_times, findings),
            "series": map(_with_iso_times, series),
        }
        notes = {"unjudged": summary.unjudged(series), "error": error or None}
        print_json({name: list(rows) for name, rows in report.items()} | notes)
    else:
        for finding in findings:
            _print_finding(finding)
        if series and not findings and not error:
            out.print(printable(_without_findings(series, since, until)), end="\n\n")
        _print_standing(series)
        if not series:
            out.print(f"Nothing was checked from {iso(since)} to {iso(until)}.")
            if latest["call"] is not None and latest["call"] < since:
                out.print(f"The last call is from {iso(latest['call'])[:10]}: try --from.")
        if error:
            out.print(f"The drift job is failing, so this may be stale: {printable(error)}")
    if error or any(finding["ended"] is None for finding in findings):
        raise typer.Exit(1)


def _without_findings(series: list[Row], since: float, until: float) -> str:
    """An app that could not be judged is never given the all-clear."""
    period = f"from {iso(since)} to {iso(until)}"
    unjudged = summary.unjudged(series)
    if not unjudged:
        return f"No drift was found {period}."
    reasons = "; ".join(f"{app} {reason}" for app, reason in unjudged.items())
    is_partial = any(row["state"] == "steady" for row in series)
    return f"Too early to say: {reasons}." + is_partial * f" The steady series held {period}."


def _print_finding(finding: Row) -> None:
    ended = finding["ended"]
    state = "still lasts" if ended is None else f"ended {iso(ended)} ({finding['outcome']})"
    out.print(printable(f"{finding['app']}: {finding['summary']}"), style="bold")
    out.print(f"  {finding['id']}  found {iso(finding['ts'])}, {state}")
    began = f"  Since {iso(finding['since'])}"
    if finding["since_earliest"] is not None:
        began += f" (between {iso(finding['since_earliest'])} and {iso(finding['since_latest'])})"
    out.print(began, soft_wrap=True)
    if finding["cause"]:
        out.print(f"  {printable(finding['cause'])}", soft_wrap=True)
    if finding["keywords"]:
        out.print(f"  Words: {printable(', '.join(finding['keywords']))}")
    of_input = finding["series"] in ("prompt_topics", "input_tokens")
    for example in finding["examples"][:_EXAMPLES_SHOWN]:
        text = example["input_text" if of_input else "output_text"] or ""
        line = f"  - {example['call_id']}  {' '.join(text[:200].split())}".rstrip()
        out.print(printable(line), no_wrap=True, overflow="ellipsis")
    out.print()


def _print_standing(series: list[Row]) -> None:
    apps: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in series:
        apps[row["app"]][row["state"]].append(row["series"])
    for app, states in apps.items():
        out.print(printable(app), style="bold")
        for state in filter(states.__contains__, _STATES):
            out.print(f"  {state}: {', '.join(states[state])}")
    if any(row["state"] == "learning" for row in series):
        out.print("A series is learning until it has a baseline, which by default takes 8 days.")


def _with_iso_times(row: Row) -> Row:
    return row | {name: iso(row[name]) for name in _TIMES if row.get(name)}
