-- What the latest check of the store found. `subject` is a table, or 'figures'.
-- `kind` is detached or unreadable for a part, and lost, uncounted, unrated or sums for figures.
CREATE TABLE IF NOT EXISTS raw_damage (
    kind LowCardinality(String),
    subject String,
    summary String,
    since DateTime('UTC'),
    version UInt64,
    deleted UInt8
)
ENGINE = ReplacingMergeTree(version, deleted) ORDER BY (kind, subject);

CREATE VIEW IF NOT EXISTS damage AS SELECT kind, subject, summary, since FROM raw_damage FINAL;

-- What `vqmon delete` took out, and keeps out. `key` is the kind of event, a colon and its id.
-- `unit` is 'c:' and a conversation, or 'r:' and a call: what the event counted for.
CREATE TABLE IF NOT EXISTS deleted_events (
    key String CODEC(ZSTD),
    ts_us Int64 CODEC(ZSTD),
    unit String CODEC(ZSTD),
    deletion UInt32,
    done UInt8
)
ENGINE = ReplacingMergeTree ORDER BY key
SETTINGS index_granularity = 512, fsync_after_insert = 1;

CREATE TABLE IF NOT EXISTS inbox_gpu (
    ts DateTime64(6, 'UTC'), id String, pool String, device String, duration_s Float64,
    energy_j Float64, host String, zone String, device_name String, method String,
    host_energy_j Nullable(Float64), host_method String
)
ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS inbox_to_gpu TO raw_gpu AS SELECT * FROM inbox_gpu;

-- The first release's ClickHouse exporter writes feedback and GPU events past the inboxes.
CREATE MATERIALIZED VIEW IF NOT EXISTS changes_to_deletion TO tasks AS
SELECT
    'deletion' AS job, 'deletion' AS topic, '{}' AS brief,
    lower(concat(hex(toUnixTimestamp64Nano(now64(9))), hex(rand64()))) AS token
FROM changes AS c WHERE c.topic IN ('feedback', 'gpu') AND (SELECT count() FROM deleted_events) > 0
LIMIT 1;
