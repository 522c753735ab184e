-- Raise SCHEMA_VERSION in store.py with any change here, or in what jobs.py derives from a record.

CREATE TABLE jobs (
    source TEXT NOT NULL,  -- '' for records, else the API address of a GitHub repository
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    label TEXT NOT NULL,
    package TEXT NOT NULL,
    python TEXT NOT NULL,
    status TEXT NOT NULL,
    at REAL NOT NULL,  -- seconds since 1970: its end, or its start while it has none
    seconds REAL,
    queued_seconds REAL,
    inputs TEXT,
    series TEXT NOT NULL,  -- equal for jobs whose durations can be compared
    step TEXT,
    cause TEXT,
    infrastructure INTEGER NOT NULL,
    branch TEXT,
    trial INTEGER NOT NULL,
    version TEXT,
    image TEXT NOT NULL,
    host_architecture TEXT NOT NULL,
    host_model TEXT NOT NULL,
    acceleration TEXT NOT NULL,
    executor TEXT NOT NULL,
    setup_seconds REAL NOT NULL,
    download_seconds REAL NOT NULL,
    upload_seconds REAL NOT NULL,
    missed_bytes REAL NOT NULL,
    compiler_hits REAL NOT NULL,
    compiler_misses REAL NOT NULL,
    message TEXT,
    revision TEXT,
    author TEXT,
    pull_request TEXT,
    url TEXT,
    log TEXT,
    file BLOB,  -- the record, from the workspace's root
    is_copy INTEGER NOT NULL,
    UNIQUE (id, source)
);

CREATE INDEX jobs_by_label ON jobs (label, at);
CREATE INDEX jobs_by_package ON jobs (package, at);
CREATE INDEX builds_by_series ON jobs (series, source, at, seconds) WHERE status = 'built';

-- What was last seen on disk. A NULL stamp means: look again.
CREATE TABLE folders (path BLOB PRIMARY KEY, stamp INTEGER) WITHOUT ROWID;
CREATE TABLE files (
    folder BLOB NOT NULL,
    name BLOB NOT NULL,
    stamp TEXT,
    settled INTEGER NOT NULL,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;

-- Runs of GitHub Actions of which nothing is left to fetch.
CREATE TABLE github_runs (
    source TEXT NOT NULL,
    id TEXT NOT NULL,
    stamp TEXT NOT NULL,
    PRIMARY KEY (source, id)
) WITHOUT ROWID;
