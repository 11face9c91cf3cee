CREATE TABLE tokens (
    -- SHA-256. Tokens are random, so a slow hash would add nothing.
    hash      bytea PRIMARY KEY,
    -- A name from watchpot.v1.Role.
    role      text NOT NULL,
    -- NULL for all of them.
    namespace text
);
