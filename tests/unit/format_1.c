#include "tests/unit/format_1.h"

#include "store/format.h"
#include "store/migration.h"
#include "tests/unit/recording.h"

typedef struct {
    Db *db;
    int64_t layout, position;
} TargetRows;

static int write_target(void *context, Target *target)
{
    const TargetRows *rows = context;
    const CpuPlace *at = &target->place;
    SCOPED(free) char *place = xasprintf("[%d,%d,%d,%d,%d]", at->cpu, at->core, at->die, at->socket, at->node);
    SCOPED(json_decref) json_t *json = json_from_strings(&target->aliases);
    SCOPED(free) char *aliases = json_dumps(json, JSON_COMPACT);
    db_run(rows->db,
           "INSERT INTO targets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?11, ?11) ON CONFLICT DO UPDATE SET gone = ?11",
           DB_INT(rows->layout), DB_INT(target->id), DB_INT(target->kind), DB_TEXT(target->name),
           DB_TEXT(target->label), DB_TEXT(aliases), DB_INT_IF(target->kind == TARGET_CGROUP, target->key),
           DB_TEXT(kind_infos[target->kind].has_place ? place : NULL), DB_INT(target->intermittent),
           DB_BLOB(&(uint64_t){htole64(target->columns.words[0])}, 8), DB_INT(rows->position));
    return 0;
}

void write_as_format_1(const char *from, const char *to)
{
    SCOPED(db_close) Db db = {0};
    db_open(&db, to, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    db_script(&db, "PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = OFF");
    assert_ok(migrate(&db, (const char *[]){migrations[0], NULL}, 0, &error));
    db_run(&db, "ATTACH ? AS new", DB_TEXT(from));
    db_script(&db, "BEGIN; UPDATE main.state SET (last_session, position, clock_ns, wall_ns) = "
                   " (SELECT last_session, position, clock_ns, wall_ns FROM new.state);"
                   "INSERT INTO main.sessions SELECT id, name, owner, standing, state, reason, started_ns, ended_ns,"
                   " full_bytes, (SELECT total(rollup_bytes) FROM new.chunks WHERE session = id), other_bytes, details"
                   " FROM new.sessions;"
                   "INSERT INTO main.layouts SELECT id, session, layout FROM new.layouts;"
                   "INSERT INTO main.marks SELECT session, position, wall_ns, monotonic_ns, text FROM new.marks;"
                   "INSERT INTO main.chunks SELECT session, position, layout, first_ns, last_ns, end_ns, clock_ns,"
                   " full_bytes, rollup_bytes FROM new.chunks;"
                   "INSERT INTO main.full_blocks SELECT * FROM new.full_blocks;"
                   "INSERT INTO main.rollup_blocks SELECT * FROM new.rollup_blocks;"
                   "INSERT INTO main.profile_segments SELECT session, id, first_ns, last_ns, clock_ns"
                   " FROM new.profile_segments;"
                   "INSERT INTO main.profile_blocks SELECT session, segment, part, first_ns, last_ns, names, samples"
                   " FROM new.profile_blocks");

    SCOPED(store_close) Store *store = open_store(from, STORE_READ_ONLY, RETENTION_DEFAULT);
    sqlite3_stmt *row = db_query(&db, "SELECT session, position, layout, first_ns, last_ns FROM main.chunks");
    while (db_next(&db, row)) {
        TargetRows rows = {&db, sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 1)};
        TargetSearch search = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 3),
                               sqlite3_column_int64(row, 4) + 1, .visit = write_target, .context = &rows};
        assert_ok(store_visit_targets(store, &search, &error));
    }
    sqlite3_reset(row);
    assert_ok(db_commit(&db, &error));
}
