-- Logins that were signed out. `id` is a hash of the cookie, which is void anyway after `expires`.
CREATE TABLE IF NOT EXISTS ended_logins (
    id String,
    expires DateTime('UTC')
)
ENGINE = ReplacingMergeTree ORDER BY id
TTL expires + INTERVAL 1 DAY
SETTINGS fsync_after_insert = 1;

-- A label that was taken back is null, as "cannot tell" is, but its call is asked about again.
ALTER TABLE review_labels ADD COLUMN IF NOT EXISTS undone Bool DEFAULT false;

-- When and why a regression was accepted as the new normal.
CREATE TABLE IF NOT EXISTS alert_acceptances (
    alert String,
    reason String,
    arrived DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree ORDER BY alert
COMMENT 'figures';

-- Every alert, past and present. It holds no text of users.
-- `state` is pending, firing or resolved, and `severity` warning or critical.
-- `kind` is regression, threshold, budget, finding, drift, guardrail, no_data or job.
-- `since` is when the trouble began; `fired_at` and `resolved_at` are null until that happens.
-- Where `since` is an estimate, `since_earliest` and `since_latest` are its 95% range.
-- `app` is '' for an alert that is about no one app; `subject` names a job, arm, category or series.
-- `summary` says what changed, `cause` the likeliest cause (or ''), `look` the command to run next,
-- and `call_id` is an example call, or null.
-- `part_of` is the id of the first alert that began with this one, or null. `grouped` says that such
-- an alert fires and is at least as severe, so that it speaks for this one.
-- Of the longest silence that covers it: `silenced_until` (or null), and its target and app.
-- `accepted_at` is null unless it was accepted. `reason` is the note given with either, or ''.
CREATE OR REPLACE VIEW alerts AS
WITH arraySort(arrayFilter(
    s -> a.state != 'resolved' AND (s.2 = a.id OR s.2 = a.rule) AND (s.3 = '' OR s.3 = a.app),
    active.silences
))[-1] AS silence,
arrayFirst(n -> n.1 = a.id, given.acceptances) AS acceptance
SELECT
    a.id AS id, a.rule AS rule, a.kind AS kind, a.app AS app, a.subject AS subject,
    a.severity AS severity, a.state AS state, a.since AS since, a.pending_at AS pending_at,
    a.fired_at AS fired_at, a.resolved_at AS resolved_at, a.summary AS summary, a.cause AS cause,
    a.look AS look, nullIf(a.call_id, '') AS call_id, a.value AS value, a.baseline AS baseline,
    silence.2 != '' AS silenced,
    a.since_earliest AS since_earliest, a.since_latest AS since_latest,
    nullIf(a.part_of, '') AS part_of,
    a.part_of != '' AND (a.part_of, toString(a.severity)) IN (
        SELECT id, arrayJoin(['warning', toString(severity)]) FROM alert_episodes FINAL
        WHERE state = 'firing'
    ) AS grouped,
    if(silenced, silence.1, NULL) AS silenced_until,
    silence.2 AS silence_target, silence.3 AS silence_app,
    if(acceptance.1 = '', NULL, acceptance.2) AS accepted_at,
    if(silenced, silence.4, acceptance.3) AS reason
FROM alert_episodes AS a FINAL
CROSS JOIN (
    SELECT groupArray((until, target, app, reason)) AS silences FROM alert_silences FINAL
    WHERE until > now()
) AS active
CROSS JOIN (
    SELECT groupArray((alert, arrived, reason)) AS acceptances FROM alert_acceptances FINAL
) AS given;
