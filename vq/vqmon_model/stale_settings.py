"""What a running `serve` or `ingest` has not taken up of its settings file."""

RENEW_S = 60  # a process renews its notice this often, so that a killed one's notice expires

# A SELECT of `is_bad` and of a `notice` for people.
NOTICES = f"""
    SELECT problem != '' AS is_bad, concat('`vqmon ', command, '` on ', host, if(
        is_bad,
        concat(' keeps its earlier settings, as the new ones are bad: ', problem),
        concat(' needs a restart to take up ', arrayStringConcat(restart, ', '), '.')
    )) AS notice
    FROM engine_settings FINAL
    WHERE (is_bad OR notEmpty(restart)) AND seen > now() - {3 * RENEW_S} ORDER BY notice"""
