-- From format 1 to format 2. docs/internals/store-format.md is the overview, and defines part, position and midpoint.
--
-- This rewrites no row, so it takes the same moment for a store of any size. The writer fills the new columns of old
-- rows afterwards, in steps (conversion.c), and then drops `targets` and the old indexes.
--
-- The columns of both files are explained here. Keep comments outside statements, or SQLite stores them.
--
-- state
--   last_session, position    The highest given so far. A batch's position may be higher.
--   clock_ns, wall_ns         The store's own clock and the wall clock, at one moment.
--   sessions                  How many rows that table has.
--   set_aside, to_salvage     The damaged file of the last salvage. Unless to_salvage is 0, blocks up to that position
--                             may be only in that file.
--   lost_records              How many sessions, marks and parts of profiles were lost to damage.
--   lost_before_ns            When a store was lost whole.
-- sessions
--   name                      NULL while the session is being deleted.
--   owner, standing           A user id; whether the session comes from pmud.conf.
--   state, reason             running, paused, stopped or interrupted; why it ended, unless it was asked to.
--   full_bytes, rollup_bytes  The sizes of its chunks' blocks. Profiles and full_names count towards the first, and
--                             other names towards the second.
--   other_bytes               About how much was written for its own row, its layouts and its marks.
--   details                   JSON: the request, the notes and so on.
--   expired, expired_ns       The position of the last chunk that has gone, or 0; its last midpoint.
--   rolled_up                 The position of the last chunk whose intervals have gone, or 0.
--   packed                    The position of the last chunk, or 0.
--   stored, stored_ns         The position of the last part, or 0; its last midpoint.
--   layouts, marks, segments  How many of each it has.
-- layouts
--   layout                    JSON, the varlink type Layout: the interval, boot id, machine, columns and metrics.
-- events, a view with a row for each column of each layout
--   number                    The column's number in blocks.
-- marks, the entries on the timeline
--   kind                      0 or NULL for a user's note, and 1 for an OOM kill. Skip a kind that you do not know.
--   details                   JSON, for the kinds other than notes.
-- batches and chunks
--   first_ns, last_ns         The first and last midpoint. Within a block, midpoints never go back, and they span less
--                             than an hour.
--   end_ns, clock_ns          The wall time at the end of the last frame; the store's clock when that was written.
--   previous                  The position of the session's part before this one, or 0.
--   layout                    0 if the part only stands for a time whose rows are lost, which may be of any length.
--   kinds                     A bit for each kind of target that it has.
-- batches
--   block                     Its frames (encoder.h).
--   names                     The targets that are new or changed since the layout's earlier batches (names.h).
-- chunks
--   full_bytes, rollup_bytes, names_bytes, full_names_bytes
--                             The sizes of its blocks, or 0 for one that it does not have.
--   run                       The position of the first chunk since which time has not gone back.
--   base, base_uses           The position of its base_names, or 0; how many chunks have used those so far.
--   damaged                   A block that it lacks was lost, and did not expire.
-- full_blocks, rollup_blocks, names, full_names and base_names
--   block                     A block of the chunk at this position.
-- profile_segments
--   id                        Rises with each segment.
--   first_ns, last_ns         The wall times between which its rows lie.
--   clock_ns                  The store's clock at its last block.
--   parts, bytes              How many blocks it has, and about how much room they take.
-- profile_blocks
--   segment, part             Parts count from 0, without gaps.
--   names, samples            See profile/codec.h. `names` is NULL if nothing is new.
-- targets, which only format 1 has, is explained in conversion.c, and `checksum` in checksum.h.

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
