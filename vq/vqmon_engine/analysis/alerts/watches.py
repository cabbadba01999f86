"""What change detection remembers of one metric of one app, between runs."""

import msgspec


class Shift(msgspec.Struct):
    """A stretch in which the metric was worse than its baseline."""

    since: int
    raised: int
    dispersion: float  # variance times units, among its users
    ended: int | None = None
    value: float | None = None
    baseline: float | None = None
    cause: str = ""
    call_id: str = ""
    explained_s: int = 0  # how much of it `cause` rests on
    earliest: int | None = None  # the range of `since`
    latest: int | None = None
    shown_from: int | None = None  # the start of the span that raised it


class Watch(msgspec.Struct):
    cursor: int  # judged up to here
    floor: int = 0  # nothing earlier is a baseline
    signature: str = ""  # of the settings that it was judged under
    method: int = 0  # of the release that it was judged by
    news_from: int = 0  # no span begins earlier
    shifts: list[Shift] = msgspec.field(default_factory=list)
    # By span length: the time, or else the z, at which one that failed to confirm is tried again.
    retries: dict[int, tuple[int, float]] = msgspec.field(default_factory=dict)

    @property
    def open(self) -> Shift | None:
        return self.shifts[-1] if self.shifts and self.shifts[-1].ended is None else None
