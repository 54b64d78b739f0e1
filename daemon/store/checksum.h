/* Rows that carry a checksum. SQLite checks none of its pages, so a flipped bit can change a value or hide a row. The
 * last column of a row is the checksum of the others. Rows that are missing show in counts and chains (session_head.h).
 *
 * The checksum is 64-bit FNV-1a, stored as a signed number. Each column gives one byte for its type: 1 integer, 3 text,
 * 4 blob or 5 NULL. An integer, or the size of a text or blob, follows as 8 bytes, lowest first. Then come a text's
 * bytes, but not a blob's.
 *
 * Statements that are given to these functions select `*`, which also works on a store of format 1: SQLite gives NULL
 * for a column that a row does not have. */
#pragma once

#include "store/db.h"

typedef struct {
    const char *name;
    int checksum_column;
    bool two_keys;
    const char *select, *seal; /* Of one row. The keys are ?1 and ?2, and the checksum is ?3. */
} CheckedTable;

extern const CheckedTable state_table, sessions_table, layouts_table, marks_table, batches_table, chunks_table,
    segments_table, profile_blocks_table;

/* Whether format 1 wrote the row, and the conversion has not reached it. */
bool row_is_unconverted(const CheckedTable *table, sqlite3_stmt *row);
/* An unconverted row counts as sound, but only while Db.converting is set. */
bool row_is_sound(const Db *db, const CheckedTable *table, sqlite3_stmt *row);
/* As db_next(), but a row that is not sound is a failure with -EBADMSG. */
bool row_next(Db *db, const CheckedTable *table, sqlite3_stmt *rows);
/* The statement for row_next() that gives the row with these keys. */
sqlite3_stmt *row_query(Db *db, const CheckedTable *table, int64_t key, int64_t second_key);

/* Runs a statement to its end, and checks its rows. With DELETE ... RETURNING *, damage cannot choose what goes. */
int64_t rows_count(Db *db, const CheckedTable *table, sqlite3_stmt *rows);

/* Runs an INSERT whose last parameter is the checksum of the values. */
#define row_insert(db, sql, ...) row_insert_values(db, sql, (const DbValue[]){__VA_ARGS__, {0}})
void row_insert_values(Db *db, const char *sql, const DbValue *values);
/* Sets the checksum of a row after an UPDATE. Check the row before that, or its damage would become the truth. */
void row_seal(Db *db, const CheckedTable *table, int64_t key, int64_t second_key);

typedef struct {
    const CheckedTable *table;
    /* Gives rows by rising key, from key ?1 on. If the table has two keys, ?2 is the session. */
    const char *sql;
    int64_t session;
    int key_column;
    /* Returns whether to go on. */
    bool (*visit)(void *context, sqlite3_stmt *row);
    void *context;
} RowWalk;

/* Visits the rows that are sound and that SQLite can still reach. What it passes over is noted in Db.damage. */
void rows_walk(Db *db, const RowWalk *walk);
