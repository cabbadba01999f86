-- What each running `serve` or `ingest` has made of its settings file.
CREATE TABLE IF NOT EXISTS engine_settings (
    command String,
    host String,
    file String,
    digests Map(String, String),  -- of the settings that decide figures, by name
    problem String,  -- why it keeps its earlier settings
    restart Array(String),  -- changed settings that it can only take up at its start
    seen DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(seen) ORDER BY (command, host)
TTL toDateTime(seen) + INTERVAL 400 DAY;

-- The period and the app whose figures lack an event, as far as its payload tells.
ALTER TABLE dead_letters
    ADD COLUMN IF NOT EXISTS ts DateTime('UTC') DEFAULT arrived,
    ADD COLUMN IF NOT EXISTS app String;
