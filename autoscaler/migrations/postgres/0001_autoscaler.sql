-- Times are in milliseconds since 1970.

-- One row: which autoscaler leads. It has the form of the scheduler's table.
CREATE TABLE leases (
    name    text PRIMARY KEY,
    epoch   bigint NOT NULL,
    holder  text NOT NULL,
    address text NOT NULL,
    expires bigint NOT NULL,
    UNIQUE (name, epoch)
);

-- What a group's next round starts from: a `Record`, in MessagePack.
CREATE TABLE groups (
    namespace text COLLATE "C",
    name      text COLLATE "C",
    record    bytea NOT NULL,
    PRIMARY KEY (namespace, name)
) WITH (fillfactor = 50);

-- `decision` is a `watchpot.v1.Decision`, in protobuf.
CREATE TABLE decisions (
    namespace text COLLATE "C",
    name      text COLLATE "C",
    sequence  bigint,
    time      bigint NOT NULL,
    is_change boolean NOT NULL,
    decision  bytea NOT NULL,
    PRIMARY KEY (namespace, name, sequence)
);

-- An hour of a group's history: a list of `Minute`s, in MessagePack. Thinning leaves one that stands for them all.
CREATE TABLE history (
    namespace text COLLATE "C",
    name      text COLLATE "C",
    hour      bigint,
    minutes   bytea,
    thinned   bytea NOT NULL,
    PRIMARY KEY (namespace, name, hour)
);
