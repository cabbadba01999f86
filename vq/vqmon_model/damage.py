"""What to say beside the figures of a damaged store."""

# A SELECT of one `notice`, or of none.
NOTICE = """
    SELECT concat('The store is damaged, so these figures may be wrong. ',
        argMin(summary, (since, kind, subject)), ' See `vqmon doctor`.') AS notice
    FROM damage HAVING count() > 0"""
