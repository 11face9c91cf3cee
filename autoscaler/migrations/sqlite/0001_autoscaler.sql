-- The same tables as on Postgres, whose migration describes them.
CREATE TABLE leases (
    name TEXT PRIMARY KEY, epoch INTEGER NOT NULL, holder TEXT NOT NULL, address TEXT NOT NULL, expires INTEGER NOT NULL
) STRICT;

CREATE TABLE groups (namespace TEXT, name TEXT, record BLOB NOT NULL, PRIMARY KEY (namespace, name)) STRICT;

CREATE TABLE decisions (
    namespace TEXT, name TEXT, sequence INTEGER, time INTEGER NOT NULL, is_change INTEGER NOT NULL, decision BLOB NOT NULL,
    PRIMARY KEY (namespace, name, sequence)
) STRICT;

CREATE TABLE history (
    namespace TEXT, name TEXT, hour INTEGER, minutes BLOB, thinned BLOB NOT NULL,
    PRIMARY KEY (namespace, name, hour)
) STRICT;
