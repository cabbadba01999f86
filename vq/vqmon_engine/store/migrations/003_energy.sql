CREATE TABLE IF NOT EXISTS call_energy (
    ts DateTime64(6, 'UTC') CODEC(Delta, ZSTD),
    id String CODEC(ZSTD),
    energy_j Nullable(Float64),
    energy_source LowCardinality(String),
    energy_low_j Nullable(Float64),
    energy_high_j Nullable(Float64),
    host_energy_j Nullable(Float64),
    gpu_s Nullable(Float64),
    gpu_cost_usd Nullable(Float64),
    electricity_cost_usd Nullable(Float64),
    arrived DateTime('UTC') DEFAULT now() CODEC(Delta, ZSTD),
    version UInt64 CODEC(ZSTD),
    deleted UInt8
)
ENGINE = ReplacingMergeTree(version, deleted) PARTITION BY toYYYYMM(ts) ORDER BY (ts, id)
COMMENT 'figures';

CREATE TABLE IF NOT EXISTS call_carbon (
    ts DateTime64(6, 'UTC') CODEC(Delta, ZSTD),
    id String CODEC(ZSTD),
    carbon_g Nullable(Float64),
    carbon_source LowCardinality(String),
    embodied_g Nullable(Float64),
    intensity_g_per_kwh Nullable(Float64),
    pue Nullable(Float64),
    carbon_zone LowCardinality(String),
    arrived DateTime('UTC') DEFAULT now() CODEC(Delta, ZSTD),
    version UInt64 CODEC(ZSTD),
    deleted UInt8
)
ENGINE = ReplacingMergeTree(version, deleted) PARTITION BY toYYYYMM(ts) ORDER BY (ts, id)
COMMENT 'figures';
