-- History may not say how long a call took.
ALTER TABLE raw_calls MODIFY COLUMN duration_s Nullable(Float64);

ALTER TABLE inbox_calls MODIFY COLUMN duration_s Nullable(Float64);

-- `only_comment` outlives the comment, whose erasure must not turn it into a withdrawn rating.
ALTER TABLE raw_feedback
    ADD COLUMN IF NOT EXISTS comment Nullable(String) COMMENT 'text' CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS only_comment Bool;

CREATE TABLE IF NOT EXISTS inbox_feedback (
    ts DateTime64(6, 'UTC'), id String, call_id String, conversation String,
    versus_call_id String, name String, score Nullable(Float64), value_usd Nullable(Float64),
    comment Nullable(String)
)
ENGINE = Null;

-- `forgotten` also has the hash of 'conversation:' and each conversation of a forgotten user.
CREATE MATERIALIZED VIEW IF NOT EXISTS inbox_to_feedback TO raw_feedback AS
SELECT
    ts, id, call_id, conversation, versus_call_id, name, score, value_usd,
    if(
        SHA256(if(call_id = '', 'conversation:' || conversation, 'call:' || call_id))
            IN (SELECT user_hash FROM forgotten),
        NULL, nullIf(f.comment, '')
    ) AS comment,
    coalesce(f.comment, '') != '' AND score IS NULL AND value_usd IS NULL AS only_comment
FROM inbox_feedback AS f;

-- Feedback names no user, so the new calls of a forgotten one are barred as they come.
CREATE MATERIALIZED VIEW IF NOT EXISTS inbox_to_forgotten TO forgotten AS
SELECT SHA256(arrayJoin(
    if(conversation = '', ['call:' || id], ['call:' || id, 'conversation:' || conversation])
)) AS user_hash
FROM inbox_calls WHERE SHA256(user) IN (SELECT user_hash FROM forgotten);

-- A comment alone leaves the rating before it standing, and a rating alone the comment.
CREATE OR REPLACE VIEW latest_feedback AS
SELECT
    call_id, target_conversation, versus_call_id, name,
    last.1 AS id, last.2 AS ts, last.3 AS conversation, last.4 AS score, last.5 AS value_usd,
    last_comment AS comment
FROM (
    SELECT
        call_id, target_conversation, versus_call_id, name,
        argMax((id, ts, conversation, score, value_usd), (NOT only_comment, ts, id)) AS last,
        argMax(comment, (ts, id)) AS last_comment
    FROM raw_feedback
    GROUP BY call_id, target_conversation, versus_call_id, name
);

CREATE OR REPLACE VIEW feedback AS
SELECT
    f.id AS id, f.ts AS ts, nullIf(f.call_id, '') AS call_id,
    nullIf(f.conversation, '') AS conversation, nullIf(f.versus_call_id, '') AS versus_call_id,
    nullIf(f.name, '') AS name, f.score AS score, f.value_usd AS value_usd, f.comment AS comment
FROM latest_feedback AS f;

-- Text from outside the random sample. It stays apart from `raw_calls`, which rates are taken from.
CREATE TABLE IF NOT EXISTS held_text (
    call_id String CODEC(ZSTD),
    ts DateTime64(6, 'UTC') CODEC(ZSTD),
    arrived DateTime('UTC') DEFAULT now() CODEC(ZSTD),
    expires DateTime('UTC') CODEC(ZSTD),
    input_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    output_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    system_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    context_text Nullable(String) COMMENT 'text' CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree PARTITION BY toStartOfHour(expires) ORDER BY (ts, call_id)
SETTINGS index_granularity = 512, fsync_after_insert = 1
COMMENT 'figures';

CREATE TABLE IF NOT EXISTS inbox_held (
    ts DateTime64(6, 'UTC'), id String, user String, hold_s Float64,
    input_text Nullable(String), output_text Nullable(String), system_text Nullable(String),
    context_text Nullable(String)
)
ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS inbox_to_held TO held_text AS
SELECT
    id AS call_id, ts, now() + toUInt32(hold_s) AS expires,
    input_text, output_text, system_text, context_text
FROM inbox_held
WHERE SHA256(if(user = '', 'call:' || id, user)) NOT IN (SELECT user_hash FROM forgotten);

-- Held text whose call turned out to matter. `arrived` is that of the held text.
CREATE TABLE IF NOT EXISTS kept_text (
    call_id String CODEC(ZSTD),
    ts DateTime64(6, 'UTC') CODEC(ZSTD),
    arrived DateTime('UTC') DEFAULT now() CODEC(ZSTD),
    reason LowCardinality(String),
    input_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    output_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    system_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    context_text Nullable(String) COMMENT 'text' CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(ts) ORDER BY (ts, call_id)
SETTINGS index_granularity = 512, fsync_after_insert = 1
COMMENT 'figures';
