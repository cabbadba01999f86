-- Every decision about a rollout. It never expires, as apps go on following the last one.
-- Two that were taken at once have the same `number`.
CREATE TABLE IF NOT EXISTS rollout_log (
    experiment String,
    number UInt32,
    ts DateTime64(6, 'UTC'),
    action LowCardinality(String),
    arm String,
    percent Nullable(Float64),
    steps Array(Float64),
    min_time_s Float64,
    started DateTime64(6, 'UTC'),
    actor String,
    reason String
)
ENGINE = ReplacingMergeTree ORDER BY (experiment, number, action, ts)
SETTINGS fsync_after_insert = 1;

-- What the step `number` was last seen to wait for, after the fold's `batch`.
CREATE TABLE IF NOT EXISTS rollout_checks (
    experiment String,
    number UInt32,
    ts DateTime64(6, 'UTC'),
    batch UInt64,
    waiting String,
    version UInt64
)
ENGINE = ReplacingMergeTree(version) ORDER BY (experiment, number);

-- The decisions that count: of two at once a stop, or else a release, or else the lower share.
-- `action` is started, raised, shipped, rolled back, stopped or released. `percent` is the arm's
-- share from `ts` on, and null once it is released. `started` is when that rollout began.
CREATE VIEW IF NOT EXISTS rollout_steps AS
SELECT *, max(ts) OVER (PARTITION BY experiment) AS decided_at FROM rollout_log
ORDER BY experiment, number, ifNull(percent, 0.001), ts LIMIT 1 BY experiment, number;

-- The latest of those for each experiment. `state` is its action, but running for the first two.
CREATE VIEW IF NOT EXISTS rollouts AS
SELECT
    r.*, if(r.action IN ('started', 'raised'), 'running', toString(r.action)) AS state,
    c.waiting AS waiting
FROM (SELECT * FROM rollout_steps ORDER BY experiment, number DESC LIMIT 1 BY experiment) AS r
LEFT JOIN (SELECT * FROM rollout_checks FINAL) AS c
    ON c.experiment = r.experiment AND c.number = r.number;
