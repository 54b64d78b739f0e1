/* SQL on one connection. The first failure sticks and makes later calls do nothing, so that a run of statements
 * needs one check at its end. */
#pragma once

#include <sqlite3.h>

#include "lib/json.h"
#include "lib/map.h"
#include "store/bits.h"

typedef struct {
    int64_t session, position;
} ChunkKey;

typedef ARRAY(ChunkKey) ChunkKeys;

typedef struct Db {
    sqlite3 *sql;
    Map statements;         /* By the address of their text. */
    Error failure;          /* -EBADMSG if the store is corrupt, -ENOSPC if the disk is full. */
    int64_t unlocked_at_ns; /* If it is read without locks: the time of the file's last change. */
    bool converting;        /* It has format 1, or rows of it. db_hold_snapshot() keeps this up to date. */
    struct Db *set_aside;   /* See format_next_set_aside(). */

    /* What readers have passed over. */
    Error damage;         /* To pages or rows, which takes a salvage. The code is 0 if there was none. */
    ChunkKeys bad_chunks; /* Their blocks do not match their checksums. */
    bool has_called_back; /* So the read cannot be tried again after a salvage. */
} Db;

/* For one thread. The file is not trusted: nothing in its schema is run. */
void db_open(Db *db, const char *name, int flags);
void db_close(Db *db);
DEFINE_SCOPED_VALUE(Db, db_close)
void db_close_set_aside(Db *db);

static inline bool db_failed(const Db *db)
{
    return db->failure.code < 0;
}

/* Makes a call of SQLite, records its failure, and says whether all is well so far. */
#define db_note(db, call) db_note_result(db, (errno = 0, (call)))
bool db_note_result(Db *db, int result);
/* Records that the last call has shown the store to be corrupt, unless it was the disk that failed. */
void db_note_damage(Db *db, const char *damage);
/* Records that a check has shown the store to be corrupt. */
#define db_fail_damaged(db, ...)                                                                                       \
    do {                                                                                                               \
        if (!db_failed(db))                                                                                            \
            error_write(&(db)->failure, -EBADMSG, __VA_ARGS__);                                                        \
    } while (0)
/* If the failure is damage, moves it to Db.damage, so that reading can go on, and returns true. */
bool db_pass_damage(Db *db);
void db_note_bad_chunk(Db *db, ChunkKey chunk);
/* After a statement that must have changed a row. A loop over a damaged table would otherwise never end. */
void db_expect_change(Db *db);
/* Returns the failure, or 0, and forgets it. */
int db_check(Db *db, Error *error);

typedef struct {
    int type;
    int64_t integer; /* Or a blob's size. */
    const void *data;
} DbValue;

#define DB_INT(value) ((DbValue){.type = SQLITE_INTEGER, .integer = (value)})
#define DB_INT_IF(present, value) ((DbValue){.type = (present) ? SQLITE_INTEGER : SQLITE_NULL, .integer = (value)})
#define DB_TEXT(text) ((DbValue){.type = SQLITE_TEXT, .data = (text)})
#define DB_BLOB(bytes, size) ((DbValue){.type = SQLITE_BLOB, .integer = (size), .data = (bytes)})

/* The SQL is a constant, which is prepared once, and the values are its parameters. Reset the result when done. */
#define db_query(db, sql, ...) db_bind(db, sql, (const DbValue[]){{0}, ##__VA_ARGS__, {0}} + 1)
/* Runs a statement to its end. Gives the first column of its last row, or 0 if there is none. */
#define db_run(db, ...) db_finish(db, db_query(db, __VA_ARGS__))
DEFINE_SCOPED(sqlite3_stmt, sqlite3_reset)

sqlite3_stmt *db_bind(Db *db, const char *sql, const DbValue *values);
int64_t db_finish(Db *db, sqlite3_stmt *statement);
/* Whether there is another row. */
bool db_next(Db *db, sqlite3_stmt *statement);
/* Any number of statements, not kept. */
void db_script(Db *db, const char *sql);

/* Statements see one state of the store until this one is reset. Unlike BEGIN, it also works inside a statement. It
 * does not nest. */
sqlite3_stmt *db_hold_snapshot(Db *db);
/* Ends the transaction, rolling it back if anything failed, and returns as db_check() does. */
int db_commit(Db *db, Error *error);

/* A copy that is valid UTF-8, or NULL for NULL. */
char *db_text(sqlite3_stmt *row, int column);
Bytes db_blob(sqlite3_stmt *row, int column);
/* NULL unless it holds JSON. */
json_t *db_json(sqlite3_stmt *row, int column);
