-- The same table as on Postgres, whose migration describes it.
CREATE TABLE logs (
    namespace TEXT, task INTEGER, scenario INTEGER, period INTEGER, attempt INTEGER, stop INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (namespace, task, scenario, period, attempt, stop)
) STRICT;
