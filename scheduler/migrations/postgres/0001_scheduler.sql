-- Times are in milliseconds since 1970.
CREATE TABLE namespaces (
    name    text COLLATE "C" PRIMARY KEY,
    created bigint NOT NULL,
    deleted bigint
);

-- Who leads each namespace. `expires` is in milliseconds since 1970, by the database's clock.
CREATE TABLE leases (
    name    text PRIMARY KEY,
    epoch   bigint NOT NULL,
    holder  text NOT NULL,
    address text NOT NULL,
    expires bigint NOT NULL,
    -- Makes a change of epoch a change of key, which FOR KEY SHARE blocks.
    UNIQUE (name, epoch)
);

-- The schedulers that offer to lead, each until a time by the database's clock.
CREATE TABLE candidates (
    holder  text PRIMARY KEY,
    address text NOT NULL,
    expires bigint NOT NULL
);

-- One row for each commit: new values for rows of the tables below, until the fold has put them there.
CREATE TABLE journal (
    namespace text COLLATE "C",
    sequence  bigint,
    entry     bytea NOT NULL,
    PRIMARY KEY (namespace, sequence)
);
-- An entry comes compressed, and lives for seconds. Moving one that fits a page out of line would only slow the commit.
ALTER TABLE journal ALTER entry SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

-- Each of the rest maps a key of integers to a MessagePack value. `store/rows.rs` says what the values are.

CREATE TABLE versions (
    namespace text COLLATE "C",
    version   bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, version)
);
ALTER TABLE versions ALTER value SET STORAGE EXTERNAL;

CREATE TABLE counters (
    namespace text COLLATE "C",
    one       bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, one)
);

CREATE TABLE ledgers (
    namespace text COLLATE "C",
    one       bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, one)
);
ALTER TABLE ledgers ALTER value SET STORAGE EXTERNAL;

CREATE TABLE scenarios (
    namespace text COLLATE "C",
    scenario  bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, scenario)
);

CREATE TABLE overrides (
    namespace text COLLATE "C",
    task      bigint,
    scenario  bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, task, scenario)
);

CREATE TABLE timelines (
    namespace text COLLATE "C",
    task      bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, task)
);

CREATE TABLE ranges (
    namespace text COLLATE "C",
    task      bigint,
    scenario  bigint,
    start     bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, task, scenario, start)
);

-- What the engine holds in memory, and no more, so that loading never reads history.
CREATE TABLE instances (
    namespace text COLLATE "C",
    task      bigint,
    scenario  bigint,
    start     bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, task, scenario, start)
);

CREATE TABLE attempts (
    namespace text COLLATE "C",
    task      bigint,
    scenario  bigint,
    start     bigint,
    number    bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, task, scenario, start, number)
);

CREATE TABLE requests (
    namespace text COLLATE "C",
    sequence  bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, sequence)
);

CREATE TABLE standings (
    namespace text COLLATE "C",
    task      bigint,
    scenario  bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, task, scenario)
);

CREATE TABLE repairs (
    namespace text COLLATE "C",
    repair    bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, repair)
);

-- What each repair named.
CREATE TABLE targets (
    namespace text COLLATE "C",
    repair    bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, repair)
);

-- When each version was applied, and by whom.
CREATE TABLE applies (
    namespace text COLLATE "C",
    version   bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, version)
);

CREATE TABLE cordons (
    namespace text COLLATE "C",
    one       bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, one)
);

CREATE TABLE canaries (
    namespace text COLLATE "C",
    one       bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, one)
);

-- Alerts that have not cleared.
CREATE TABLE incidents (
    namespace text COLLATE "C",
    incident  bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, incident)
);

-- The outbox: messages that have yet to be delivered.
CREATE TABLE letters (
    namespace text COLLATE "C",
    sequence  bigint,
    value     bytea NOT NULL,
    PRIMARY KEY (namespace, sequence)
);

-- These rows change with every run. With room beside them, an update leaves the index alone.
ALTER TABLE timelines SET (fillfactor = 50);
ALTER TABLE ranges SET (fillfactor = 50);
ALTER TABLE instances SET (fillfactor = 50);
ALTER TABLE standings SET (fillfactor = 50);
