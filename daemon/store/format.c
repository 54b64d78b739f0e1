#include "store/format.h"

#include <inttypes.h>
#include <sys/stat.h>

int format_check(int64_t application_id, int64_t version, Error *error)
{
    if (application_id != FORMAT_APPLICATION_ID || version < 1)
        return error_set(error, -EINVAL, "it is another program's database; name a different file");
    if (version > FORMAT_VERSION)
        return error_set(error, -EPROTO,
                         "it has format %" PRId64 ", from a newer pmud, and this one reads up to format %d; "
                         "upgrade pmud or name a different file",
                         version, FORMAT_VERSION);
    return 0;
}

int format_read(Db *db, Error *error)
{
    int64_t application_id = db_run(db, "PRAGMA application_id"), version = db_run(db, "PRAGMA user_version");
    bool empty = application_id == 0 && version == 0 && db_run(db, "SELECT count(*) FROM sqlite_schema") == 0;
    sqlite3_reset(db_hold_snapshot(db));
    int r = db_check(db, error);
    if (r < 0 || empty)
        return r;
    r = format_check(application_id, version, error);
    return r < 0 ? r : (int)version;
}

static char *file_uri(const char *path, const char *options)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, path[0] == '/' ? "file://" : "file:./");
    for (; *path; path++)
        sqlite3_str_appendf(uri, strchr("%?#", *path) ? "%%%02x" : "%c", *path);
    sqlite3_str_appendf(uri, "?%s", options);
    return sqlite3_str_finish(uri);
}

/* Without `setup`, it tolerates damage as far as SQLite can. */
static int open_with(const char *path, const char *options, const char *setup, Db *ret, Error *error)
{
    SCOPED(db_close) Db db = {0};
    char *uri = file_uri(path, options);
    db_open(&db, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
    sqlite3_free(uri);
    if (setup) {
        db_script(&db, setup);
    } else if (!db_failed(&db)) {
        sqlite3_db_config(db.sql, SQLITE_DBCONFIG_DEFENSIVE, 0, NULL);
        sqlite3_db_config(db.sql, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
    }
    int version = format_read(&db, error);
    db_script(&db, "PRAGMA cache_size = -128");
    int r = version < 0 ? version : db_check(&db, error);
    if (r < 0)
        return r;
    *ret = EXCHANGE(db, (Db){0});
    return version;
}

static int64_t last_change(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec : -1;
}

int format_open(const char *path, Db *ret, Error *error)
{
    int r = open_with(path, "", "", ret, error);
    if (r != -EIO && r != -EROFS && r != -ENOSPC)
        return r;

    /* Readers and the writer meet in a file beside the store. Where that cannot be made, no writer is at work. */
    SCOPED(free) char *wal = xasprintf("%s-wal", path), *shared = xasprintf("%s-shm", path);
    struct stat status;
    if (r != -ENOSPC && stat(shared, &status) == 0 && status.st_size >= 32768)
        return r;
    int64_t changed_ns = last_change(path);
    if (access(wal, F_OK) == 0)
        r = open_with(path, "vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE", ret, error);
    else
        r = open_with(path, "immutable=1", "", ret, error);
    ret->unlocked_at_ns = changed_ns;
    return format_confirm(path, ret, r, error);
}

int format_open_damaged(const char *path, Db *ret, Error *error)
{
    int r = format_open(path, ret, error);
    if (r != -EBADMSG)
        return r;
    /* This has SQLite pass over a broken entry of the schema, and read a file that was cut short. */
    return open_with(path, "", NULL, ret, error);
}

char *format_set_aside_path(Db *db, const StoreState *state)
{
    /* A file from elsewhere must not lead a reader to just any other. */
    if (strchr(state->set_aside, '/') || !strstr(state->set_aside, SET_ASIDE_INFIX))
        return NULL;
    const char *own = sqlite3_db_filename(db->sql, "main");
    SCOPED(free) char *path = xasprintf("%.*s/%s", (int)(strrchr(own, '/') - own), own, state->set_aside);
    return access(path, F_OK) == 0 ? STEAL(path) : NULL;
}

static Db *open_set_aside(Db *db)
{
    StoreState state = state_read(db);
    db_pass_damage(db);
    SCOPED(free) char *path = state.to_salvage != 0 ? format_set_aside_path(db, &state) : NULL;
    if (!path)
        return NULL;
    Db older = {0};
    Error error;
    int version = format_open_damaged(path, &older, &error);
    if (version > 0)
        return xmemdup(&older, sizeof(older));
    db_close(&older);
    if (version < 0 && !format_is_unreadable(version))
        db->failure = error;
    return NULL;
}

/* Damage is what a file that was set aside is known for. But a disk that fails may yet give what is wanted. */
static bool pass_failure_on(Db *db, Db *older)
{
    if (older != db) {
        db_pass_damage(older);
        db_check(older, &db->failure);
    }
    return db_failed(db);
}

/* A store can be damaged again before its salvage ends, and then its blocks are in a series of files. */
#define MAX_FILES_SET_ASIDE 8

Db *format_next_set_aside(Db *db, Db *last)
{
    int depth = 0;
    for (const Db *file = db; file != last; file = file->set_aside)
        depth++;
    bool failed = pass_failure_on(db, last);
    if (failed || depth >= MAX_FILES_SET_ASIDE)
        return NULL;
    if (!last->set_aside)
        last->set_aside = open_set_aside(last);
    pass_failure_on(db, last);
    return last->set_aside;
}

int format_confirm(const char *path, const Db *db, int result, Error *error)
{
    if (db->unlocked_at_ns != 0 && db->unlocked_at_ns != last_change(path))
        return error_set(error, -EBUSY, "a pmud began to write to the store while it was read; try again");
    return result;
}
