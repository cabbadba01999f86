"""How many events of a period are in no figure, as they were set aside."""

SENTENCE = (
    "Set aside as unreadable or implausible, and in no figure: {} of the events of this period. "
    "`vqmon rejected list` shows why."
)


def counted(period: str, app: str) -> str:
    """A SELECT of `n`. The conditions are on `r.ts` and `r.app`, which is '' if it is unknown."""
    where = f"{period} AND (r.app = '' OR {app})"
    return f"SELECT count() AS n FROM dead_letters AS r FINAL WHERE {where}"
