#include "store/db.h"

#include "lib/text.h"

/* Above the largest block. */
#define MAX_VALUE_BYTES (512 << 20)

void db_open(Db *db, const char *name, int flags)
{
    if (!db_note(db, sqlite3_open_v2(name, &db->sql, flags | SQLITE_OPEN_NOMUTEX, NULL)))
        return;
    sqlite3_busy_timeout(db->sql, 5000);
    sqlite3_limit(db->sql, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* A migration that alters a table has SQLite check the view that uses this one. */
    sqlite3_drop_modules(db->sql, (const char *[]){"json_each", NULL});
    db_script(db, "PRAGMA cell_size_check = ON");
}

void db_close_set_aside(Db *db)
{
    if (db->set_aside)
        db_close(db->set_aside);
    free(STEAL(db->set_aside));
}

void db_close(Db *db)
{
    MAP_FOREACH (entry, &db->statements)
        sqlite3_finalize(entry->value);
    map_done(&db->statements);
    sqlite3_close(db->sql);
    db_close_set_aside(db);
    free(db->bad_chunks.items);
    *db = (Db){0};
}

/* SQLite reports a read that fails with one of these as a corrupt file, and only errno tells the two apart. */
void db_note_damage(Db *db, const char *damage)
{
    if (db_failed(db))
        return;
    if (errno == EIO || errno == ENXIO || errno == ERANGE)
        error_write(&db->failure, -EIO, "the disk cannot be read: %m");
    else
        error_write(&db->failure, -EBADMSG, "%s", damage);
}

bool db_pass_damage(Db *db)
{
    if (db->failure.code != -EBADMSG)
        return false;
    if (db->damage.code == 0)
        db->damage = db->failure;
    db->failure.code = 0;
    return true;
}

void db_note_bad_chunk(Db *db, ChunkKey chunk)
{
    size_t count = db->bad_chunks.count;
    if (count == 0 || db->bad_chunks.items[count - 1].position != chunk.position)
        ARRAY_PUSH(db->bad_chunks, chunk);
}

void db_expect_change(Db *db)
{
    if (!db_failed(db) && sqlite3_changes(db->sql) == 0)
        error_write(&db->failure, -EBADMSG, "a row cannot be found by its own key");
}

static bool is_about_schema(const char *message)
{
    return text_after(message, "no such ") || text_after(message, "unsupported file") ||
           text_after(message, "access to view ") || text_after(message, "table ") ||
           text_after(message, "no query solution");
}

bool db_note_result(Db *db, int result)
{
    if (db_failed(db) || result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return !db_failed(db);
    int kind = result & 0xff;
    bool of_system = (kind == SQLITE_IOERR || kind == SQLITE_CANTOPEN) && errno != 0;
    const char *message = sqlite3_errcode(db->sql) == SQLITE_OK ? sqlite3_errstr(result) : sqlite3_errmsg(db->sql);
    if (kind == SQLITE_CORRUPT || kind == SQLITE_NOTADB || kind == SQLITE_CONSTRAINT || kind == SQLITE_MISMATCH ||
        (kind == SQLITE_ERROR && is_about_schema(message)))
        db_note_damage(db, message);
    else if (kind == SQLITE_FULL || (of_system && (errno == ENOSPC || errno == EDQUOT)))
        error_write(&db->failure, -ENOSPC, "the disk is full");
    else if (of_system)
        error_write(&db->failure, -EIO, "%s: %m", message);
    else
        error_write(&db->failure,
                    kind == SQLITE_BUSY       ? -EBUSY
                    : kind == SQLITE_READONLY ? -EROFS
                                              : -EIO,
                    "%s", message);
    return false;
}

int db_check(Db *db, Error *error)
{
    if (db_failed(db) && error)
        *error = db->failure;
    return EXCHANGE(db->failure.code, 0);
}

static int bind_value(sqlite3_stmt *statement, int index, const DbValue *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, index, value->data, value->integer, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

sqlite3_stmt *db_bind(Db *db, const char *sql, const DbValue *values)
{
    if (db_failed(db))
        return NULL;
    sqlite3_stmt *statement = map_get(&db->statements, (uintptr_t)sql);
    if (!statement) {
        if (!db_note(db, sqlite3_prepare_v3(db->sql, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL)))
            return NULL;
        map_put(&db->statements, (uintptr_t)sql, statement);
    }
    for (int i = 0; values[i].type != 0; i++)
        db_note(db, bind_value(statement, i + 1, &values[i]));
    return statement;
}

bool db_next(Db *db, sqlite3_stmt *statement)
{
    if (db_failed(db))
        return false;
    errno = 0;
    int result = sqlite3_step(statement);
    return db_note_result(db, result) && result == SQLITE_ROW;
}

int64_t db_finish(Db *db, sqlite3_stmt *statement)
{
    int64_t value = 0;
    while (db_next(db, statement))
        value = sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    return value;
}

void db_script(Db *db, const char *sql)
{
    if (!db_failed(db))
        db_note(db, sqlite3_exec(db->sql, sql, NULL, NULL, NULL));
}

sqlite3_stmt *db_hold_snapshot(Db *db)
{
    sqlite3_stmt *row = db_query(db, "SELECT count(*) FROM sqlite_schema WHERE name = 'targets'");
    if (db_next(db, row))
        db->converting = sqlite3_column_int(row, 0);
    return row;
}

int db_commit(Db *db, Error *error)
{
    db_run(db, "COMMIT");
    if (!sqlite3_get_autocommit(db->sql))
        sqlite3_exec(db->sql, "ROLLBACK", NULL, NULL, NULL);
    return db_check(db, error);
}

char *db_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text_utf8(text) : NULL;
}

Bytes db_blob(sqlite3_stmt *row, int column)
{
    Bytes bytes = {0};
    const void *data = sqlite3_column_blob(row, column);
    bytes_append(&bytes, data, sqlite3_column_bytes(row, column));
    return bytes;
}

json_t *db_json(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? json_loads(text, 0, NULL) : NULL;
}
