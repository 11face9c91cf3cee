-- The same table as on Postgres, whose migration describes it.
CREATE TABLE tokens (hash BLOB PRIMARY KEY, role TEXT NOT NULL, namespace TEXT) STRICT, WITHOUT ROWID;
