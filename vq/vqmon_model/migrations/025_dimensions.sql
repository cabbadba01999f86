-- A past day's sums for each value of the user, or of a tag. `version` is that of the day's sums.
-- It gets a column for each sum from dimension_days.py.
CREATE TABLE IF NOT EXISTS dimension_days (
    day DateTime('UTC'),
    dimension LowCardinality(String),
    version UInt64,
    app LowCardinality(String),
    environment LowCardinality(String),
    pool LowCardinality(String),
    priced Bool,
    has_carbon Bool,
    value String,
    arrived DateTime('UTC')
)
ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(day)
ORDER BY (day, dimension, version, app, environment, pool, priced, has_carbon, value)
SETTINGS fsync_after_insert = 1
COMMENT 'figures';

-- A day's rows count once it stands here. It expires with the first of its units, and before them.
CREATE TABLE IF NOT EXISTS dimension_day_index (
    day DateTime('UTC'),
    dimensions Array(String),
    version UInt64,
    arrived DateTime('UTC')
)
ENGINE = ReplacingMergeTree(version) ORDER BY day
COMMENT 'figures';

DROP TABLE IF EXISTS user_rollup SYNC;
ALTER TABLE tasks DELETE WHERE job = 'users';
ALTER TABLE job_runs DELETE WHERE job = 'users';
