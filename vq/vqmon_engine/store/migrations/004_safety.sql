CREATE TABLE IF NOT EXISTS raw_findings (
    ts DateTime64(6, 'UTC'),  -- the call's
    call_id String CODEC(ZSTD),
    category LowCardinality(String),
    subcategory LowCardinality(String),
    side LowCardinality(String),
    detector LowCardinality(String),
    severity LowCardinality(String),
    score Float64,
    weight Float64,  -- how many calls this one stands for: 1 over its chance of being checked
    is_incident Bool,  -- counts against the ethical pillar, unlike a refusal or what a user typed
    app LowCardinality(String),
    name LowCardinality(String),
    model LowCardinality(String),
    evidence Nullable(String) COMMENT 'text' CODEC(ZSTD),
    arrived DateTime('UTC') DEFAULT now(),
    version UInt64,
    deleted UInt8
)
ENGINE = ReplacingMergeTree(version, deleted) PARTITION BY toYYYYMM(ts)
ORDER BY (ts, call_id, category, subcategory, side, detector)
COMMENT 'figures';
