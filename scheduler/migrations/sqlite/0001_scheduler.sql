-- The same tables as on Postgres, whose migration describes them.
CREATE TABLE namespaces (name TEXT PRIMARY KEY, created INTEGER NOT NULL, deleted INTEGER) STRICT;

CREATE TABLE leases (name TEXT PRIMARY KEY, epoch INTEGER NOT NULL, holder TEXT NOT NULL, address TEXT NOT NULL, expires INTEGER NOT NULL) STRICT;

CREATE TABLE candidates (holder TEXT PRIMARY KEY, address TEXT NOT NULL, expires INTEGER NOT NULL) STRICT;

CREATE TABLE journal (namespace TEXT, sequence INTEGER, entry BLOB NOT NULL, PRIMARY KEY (namespace, sequence)) STRICT;

CREATE TABLE versions (namespace TEXT, version INTEGER, value BLOB NOT NULL, PRIMARY KEY (namespace, version)) STRICT;

CREATE TABLE counters (namespace TEXT, one INTEGER, value BLOB NOT NULL, PRIMARY KEY (namespace, one)) STRICT, WITHOUT ROWID;

CREATE TABLE ledgers (namespace TEXT, one INTEGER, value BLOB NOT NULL, PRIMARY KEY (namespace, one)) STRICT;

CREATE TABLE scenarios (namespace TEXT, scenario INTEGER, value BLOB NOT NULL, PRIMARY KEY (namespace, scenario)) STRICT, WITHOUT ROWID;

CREATE TABLE overrides (
    namespace TEXT, task INTEGER, scenario INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, task, scenario)
) STRICT, WITHOUT ROWID;

CREATE TABLE timelines (namespace TEXT, task INTEGER, value BLOB NOT NULL, PRIMARY KEY (namespace, task)) STRICT, WITHOUT ROWID;

CREATE TABLE ranges (
    namespace TEXT, task INTEGER, scenario INTEGER, start INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, task, scenario, start)
) STRICT, WITHOUT ROWID;

CREATE TABLE instances (
    namespace TEXT, task INTEGER, scenario INTEGER, start INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, task, scenario, start)
) STRICT, WITHOUT ROWID;

CREATE TABLE attempts (
    namespace TEXT, task INTEGER, scenario INTEGER, start INTEGER, number INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, task, scenario, start, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE requests (namespace TEXT, sequence INTEGER, value BLOB NOT NULL, PRIMARY KEY (namespace, sequence)) STRICT;

CREATE TABLE standings (
    namespace TEXT, task INTEGER, scenario INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, task, scenario)
) STRICT, WITHOUT ROWID;

CREATE TABLE repairs (
    namespace TEXT, repair INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, repair)
) STRICT, WITHOUT ROWID;

CREATE TABLE targets (
    namespace TEXT, repair INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, repair)
) STRICT;

CREATE TABLE applies (
    namespace TEXT, version INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, version)
) STRICT, WITHOUT ROWID;

CREATE TABLE cordons (
    namespace TEXT, one INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, one)
) STRICT, WITHOUT ROWID;

CREATE TABLE canaries (
    namespace TEXT, one INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, one)
) STRICT, WITHOUT ROWID;

CREATE TABLE incidents (
    namespace TEXT, incident INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, incident)
) STRICT;

CREATE TABLE letters (
    namespace TEXT, sequence INTEGER, value BLOB NOT NULL,
    PRIMARY KEY (namespace, sequence)
) STRICT;
