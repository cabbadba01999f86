"""Which windows each job still has to handle."""

from collections.abc import Iterator
from typing import NamedTuple

from vqmon_engine.jobs.job import Job
from vqmon_engine.jobs.windows import WINDOW_S
from vqmon_engine.store.queries import Store

# A batch bounds a job's memory, and the work that a kill can lose.
_BATCH_ROWS = 200_000
_BATCH_WINDOWS = 4_032


class Due(NamedTuple):
    bucket: int
    n: int
    rows: int


def due(store: Store, job: Job) -> list[Due]:
    found = store.columns(
        """
        SELECT bucket, sum(changed) AS n, sum(size) AS rows
        FROM (
            SELECT bucket, if(has({inputs:Array(String)}, topic), n, 0) AS changed,
                rows AS size, 0 AS done
            FROM changes WHERE topic IN {inputs:Array(String)} OR topic = 'calls'
            UNION ALL
            SELECT bucket, 0, 0, n FROM job_progress FINAL WHERE job = {job:String}
        )
        GROUP BY bucket HAVING n != sum(done) ORDER BY bucket""",
        inputs=list(job.inputs),
        job=job.name,
    )
    return [Due(*row) for row in zip(*found.values(), strict=True)]


def batches(windows: list[Due]) -> Iterator[list[Due]]:
    batch: list[Due] = []
    rows = 0
    for window in windows:
        if batch and (rows + window.rows > _BATCH_ROWS or len(batch) == _BATCH_WINDOWS):
            yield batch
            batch, rows = [], 0
        batch.append(window)
        rows += window.rows
    if batch:
        yield batch


def mark_done(store: Store, job: Job, batch: list[Due]) -> None:
    store.insert("job_progress", [{"job": job.name, "bucket": w.bucket, "n": w.n} for w in batch])


def totals(store: Store) -> dict[str, int]:
    """A count for each topic that rises with every change to it."""
    rows = store.rows("SELECT topic, sum(n) AS n FROM changes GROUP BY topic")
    return {row["topic"]: row["n"] for row in rows}


def redo_since(store: Store, start: float) -> None:
    """Make every window from `start` on due for every job."""
    store.execute(
        """
        INSERT INTO changes (topic, bucket, n)
        SELECT DISTINCT topic, bucket, 1 FROM changes WHERE bucket > {start:Float64}""",
        start=float(start - WINDOW_S),
    )
