-- From format 1 to format 2. docs/store-format.md explains each column.
--
-- This rewrites no row, so it takes the same moment for a store of any size. The writer fills the new columns of old
-- rows afterwards, in steps (conversion.c), and then drops `targets` and the old indexes.

ALTER TABLE state ADD COLUMN sessions INT;
ALTER TABLE state ADD COLUMN set_aside TEXT;
ALTER TABLE state ADD COLUMN to_salvage INT;
ALTER TABLE state ADD COLUMN lost_records INT;
ALTER TABLE state ADD COLUMN lost_before_ns INT;
ALTER TABLE state ADD COLUMN checksum INT;

ALTER TABLE sessions ADD COLUMN expired INT;
ALTER TABLE sessions ADD COLUMN expired_ns INT;
ALTER TABLE sessions ADD COLUMN rolled_up INT;
ALTER TABLE sessions ADD COLUMN packed INT;
ALTER TABLE sessions ADD COLUMN stored INT;
ALTER TABLE sessions ADD COLUMN stored_ns INT;
ALTER TABLE sessions ADD COLUMN layouts INT;
ALTER TABLE sessions ADD COLUMN marks INT;
ALTER TABLE sessions ADD COLUMN segments INT;
ALTER TABLE sessions ADD COLUMN checksum INT;

ALTER TABLE layouts ADD COLUMN checksum INT;

ALTER TABLE marks ADD COLUMN kind INT;
ALTER TABLE marks ADD COLUMN details TEXT;
ALTER TABLE marks ADD COLUMN checksum INT;

ALTER TABLE batches ADD COLUMN previous INT;
ALTER TABLE batches ADD COLUMN kinds INT;
ALTER TABLE batches ADD COLUMN names BLOB;
ALTER TABLE batches ADD COLUMN checksum INT;

ALTER TABLE chunks ADD COLUMN previous INT;
ALTER TABLE chunks ADD COLUMN run INT;
ALTER TABLE chunks ADD COLUMN kinds INT;
ALTER TABLE chunks ADD COLUMN names_bytes INT;
ALTER TABLE chunks ADD COLUMN full_names_bytes INT;
ALTER TABLE chunks ADD COLUMN base INT;
ALTER TABLE chunks ADD COLUMN base_uses INT;
ALTER TABLE chunks ADD COLUMN damaged INT;
ALTER TABLE chunks ADD COLUMN checksum INT;
CREATE INDEX damaged_chunks ON chunks (session, position) WHERE damaged;

CREATE TABLE names (position INTEGER PRIMARY KEY, block BLOB NOT NULL);
CREATE TABLE full_names (position INTEGER PRIMARY KEY, block BLOB NOT NULL);
CREATE TABLE base_names (position INTEGER PRIMARY KEY, block BLOB NOT NULL);

ALTER TABLE profile_segments ADD COLUMN parts INT;
ALTER TABLE profile_segments ADD COLUMN bytes INT;
ALTER TABLE profile_segments ADD COLUMN checksum INT;
ALTER TABLE profile_blocks ADD COLUMN checksum INT;
