-- What `vqmon advise` says of the last week, for the page and Grafana. Savings are for a month.
CREATE TABLE IF NOT EXISTS advice (
    rank UInt32,
    ts DateTime('UTC'),
    kind String,
    app String,
    name String,
    model String,
    pool String,
    target String,
    change String,
    saving_usd Nullable(Float64),
    saving_g Nullable(Float64),
    further_usd Nullable(Float64),
    further_g Nullable(Float64),
    assumption String,
    test String,
    notes Array(String),
    arrived DateTime('UTC') DEFAULT now(),
    version UInt64,
    deleted UInt8
)
ENGINE = ReplacingMergeTree(version, deleted) ORDER BY rank
COMMENT 'figures';

CREATE TABLE IF NOT EXISTS replays (
    id String,
    started DateTime('UTC'),
    period_start Float64,
    period_end Float64,
    baseline String,
    candidate String,
    filters String,
    system_text Nullable(String) COMMENT 'text',
    state String,
    calls UInt32,
    spent_usd Nullable(Float64),
    summary String,
    shown String,  -- JSON: the figures in words, as the command prints them
    arrived DateTime('UTC') DEFAULT now(),
    version UInt64
)
ENGINE = ReplacingMergeTree(version) ORDER BY id
SETTINGS fsync_after_insert = 1
COMMENT 'figures';

-- A row for each request of a replay, written before it is sent, and for each stored answer that
-- it compares with. `ts` and `arrived` are the replayed call's, so their texts expire together.
CREATE TABLE IF NOT EXISTS replay_answers (
    replay String,
    call_id String,
    side LowCardinality(String),  -- baseline, candidate or judge
    variation LowCardinality(String),  -- how the prompt was changed, or the order that a judge saw
    model LowCardinality(String),
    ts DateTime64(6, 'UTC'),
    state LowCardinality(String),
    problem String,
    doubts Array(LowCardinality(String)),
    spent_usd Nullable(Float64),
    cost_usd Nullable(Float64),
    carbon_g Nullable(Float64),
    latency_s Nullable(Float64),
    output_tokens Nullable(UInt32),
    health Array(LowCardinality(String)),
    rules_checked Array(LowCardinality(String)),
    rules_failed Array(LowCardinality(String)),
    findings Array(LowCardinality(String)),
    verdict Nullable(Float64),  -- a judge's: 1 for the candidate, 0 for the baseline
    is_alike Nullable(Bool),  -- to the answer to the unchanged prompt
    input_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    output_text Nullable(String) COMMENT 'text' CODEC(ZSTD),
    arrived DateTime('UTC') DEFAULT now(),
    version UInt64
)
ENGINE = ReplacingMergeTree(version) ORDER BY (replay, call_id, side, variation, model)
SETTINGS fsync_after_insert = 1
COMMENT 'figures';
