-- What attempts printed, in parts. `stop` is the offset just after a part's last byte.
CREATE TABLE logs (
    namespace text COLLATE "C",
    task      bigint,
    scenario  bigint,
    period    bigint,
    attempt   bigint,
    stop      bigint,
    data      bytea NOT NULL,
    PRIMARY KEY (namespace, task, scenario, period, attempt, stop)
);
