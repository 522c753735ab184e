-- One row for each set of labels, over the jobs that ended since :since.
-- Only jobs that were really built give a duration, and infrastructure failures give no time but their own.
SELECT
    package, python, image, host_architecture, host_model, acceleration, executor,
    nullif(sum(outcome = 'built'), 0) AS built_jobs,
    nullif(sum(outcome = 'failed'), 0) AS failed_jobs,
    nullif(sum(outcome = 'infrastructure'), 0) AS infrastructure_jobs,
    nullif(sum(outcome = 'cached'), 0) AS cached_jobs,
    nullif(sum(outcome = 'cancelled'), 0) AS cancelled_jobs,
    nullif(sum(outcome = 'skipped'), 0) AS skipped_jobs,
    sum(seconds) FILTER (WHERE outcome = 'built') AS built_seconds,
    sum(seconds) FILTER (WHERE outcome = 'failed') AS failed_seconds,
    sum(seconds) FILTER (WHERE outcome = 'infrastructure') AS infrastructure_seconds,
    sum(seconds) FILTER (WHERE outcome = 'cached') AS cached_seconds,
    sum(seconds) FILTER (WHERE outcome = 'cancelled') AS cancelled_seconds,
    avg(seconds) FILTER (WHERE outcome = 'built') AS mean_duration_seconds,
    max(seconds) FILTER (WHERE outcome = 'built') AS max_duration_seconds,
    avg(queued_seconds) FILTER (WHERE outcome IN ('built', 'failed')) AS mean_queued_seconds,
    max(queued_seconds) FILTER (WHERE outcome IN ('built', 'failed')) AS max_queued_seconds,
    avg(setup_seconds) FILTER (WHERE outcome = 'built') AS mean_setup_seconds,
    avg(download_seconds) FILTER (WHERE outcome = 'built') AS mean_download_seconds,
    avg(upload_seconds) FILTER (WHERE outcome = 'built') AS mean_upload_seconds,
    sum(missed_bytes) AS cache_missed_bytes,
    sum(compiler_hits) AS compiler_hits,
    sum(compiler_misses) AS compiler_misses
FROM (
    SELECT *, CASE WHEN infrastructure THEN 'infrastructure' ELSE status END AS outcome
    FROM jobs NOT INDEXED
    WHERE source = :source AND status != 'running' AND at >= :since
)
GROUP BY package, python, image, host_architecture, host_model, acceleration, executor
