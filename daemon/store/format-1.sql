-- From an empty file to format 1. format-2.sql explains the columns.

CREATE TABLE state (last_session INT NOT NULL, position INT NOT NULL, clock_ns INT NOT NULL, wall_ns INT NOT NULL);
INSERT INTO state VALUES (0, 0, 0, 0);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, name TEXT, owner INT NOT NULL, standing INT NOT NULL, state TEXT NOT NULL, reason TEXT,
    started_ns INT NOT NULL, ended_ns INT,
    full_bytes INT NOT NULL DEFAULT 0, rollup_bytes INT NOT NULL DEFAULT 0, other_bytes INT NOT NULL DEFAULT 0,
    details TEXT);

CREATE TABLE layouts (id INTEGER PRIMARY KEY, session INT NOT NULL, layout TEXT NOT NULL);
CREATE INDEX layouts_by_session ON layouts (session);

CREATE VIEW events AS
    SELECT session, layouts.id AS layout, key AS number, json_extract(value, '$.name') AS name,
        json_extract(value, '$.unit') AS unit, json_extract(value, '$.scale') AS scale,
        json_extract(value, '$.gauge') AS gauge, json_extract(value, '$.unsupported') AS unsupported
    FROM layouts, json_each(layouts.layout, '$.columns');

CREATE TABLE targets (
    layout INT, id INT, kind INT NOT NULL, name TEXT NOT NULL, label TEXT, aliases TEXT, cgroup_id INT, place TEXT,
    intermittent INT NOT NULL, columns BLOB NOT NULL, joined INT NOT NULL, gone INT,
    PRIMARY KEY (layout, id)) WITHOUT ROWID;
CREATE INDEX targets_by_name ON targets (name);

CREATE TABLE marks (
    session INT, position INT, wall_ns INT NOT NULL, monotonic_ns INT NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (session, position)) WITHOUT ROWID;

CREATE TABLE batches (
    position INTEGER PRIMARY KEY, session INT NOT NULL, layout INT NOT NULL,
    first_ns INT NOT NULL, last_ns INT NOT NULL, end_ns INT NOT NULL, clock_ns INT NOT NULL,
    frames INT NOT NULL, block BLOB NOT NULL);

CREATE TABLE chunks (
    session INT, position INT, layout INT NOT NULL,
    first_ns INT NOT NULL, last_ns INT NOT NULL, end_ns INT NOT NULL, clock_ns INT NOT NULL,
    full_bytes INT NOT NULL, rollup_bytes INT NOT NULL,
    PRIMARY KEY (session, position)) WITHOUT ROWID;
CREATE INDEX chunks_by_time ON chunks (session, last_ns, first_ns);
CREATE INDEX chunks_in_full ON chunks (session, position) WHERE full_bytes > 0;

CREATE TABLE full_blocks (position INTEGER PRIMARY KEY, block BLOB NOT NULL);
CREATE TABLE rollup_blocks (position INTEGER PRIMARY KEY, block BLOB NOT NULL);

CREATE TABLE profile_segments (
    session INT, id INT, first_ns INT NOT NULL, last_ns INT NOT NULL, clock_ns INT NOT NULL,
    PRIMARY KEY (session, id)) WITHOUT ROWID;

CREATE TABLE profile_blocks (
    session INT NOT NULL, segment INT NOT NULL, part INT NOT NULL, first_ns INT NOT NULL, last_ns INT NOT NULL,
    names BLOB, samples BLOB NOT NULL,
    UNIQUE (session, segment, part));
