#include "store/checksum.h"

#define CHECKED_TABLE(table, column, has_two_keys, key)                                                                \
    {                                                                                                                  \
        table, column, has_two_keys, "SELECT * FROM " table " WHERE " key,                                             \
            "UPDATE " table " SET checksum = ?3 WHERE " key                                                            \
    }

const CheckedTable state_table = CHECKED_TABLE("state", 9, false, "rowid = ?1");
const CheckedTable sessions_table = CHECKED_TABLE("sessions", 21, false, "id = ?1");
const CheckedTable layouts_table = CHECKED_TABLE("layouts", 3, false, "id = ?1");
const CheckedTable marks_table = CHECKED_TABLE("marks", 7, true, "session = ?1 AND position = ?2");
const CheckedTable batches_table = CHECKED_TABLE("batches", 12, false, "position = ?1");
const CheckedTable chunks_table = CHECKED_TABLE("chunks", 17, true, "session = ?1 AND position = ?2");
const CheckedTable segments_table = CHECKED_TABLE("profile_segments", 7, true, "session = ?1 AND id = ?2");
const CheckedTable profile_blocks_table = CHECKED_TABLE("profile_blocks", 7, false, "rowid = ?1");

/* FNV-1a, in which a change of any one byte changes the result. */
#define CHECKSUM_START UINT64_C(0xcbf29ce484222325)
#define CHECKSUM_PRIME UINT64_C(0x100000001b3)

static uint64_t add_number(uint64_t sum, uint64_t number)
{
    for (int shift = 0; shift < 64; shift += 8)
        sum = (sum ^ (number >> shift & 0xff)) * CHECKSUM_PRIME;
    return sum;
}

/* A blob counts by its size alone. It has a checksum of its own, and its damage must leave its row's times known. */
static uint64_t add_value(uint64_t sum, DbValue value)
{
    sum = (sum ^ value.type) * CHECKSUM_PRIME;
    if (value.type != SQLITE_NULL)
        sum = add_number(sum, value.integer);
    for (int64_t i = 0; value.type == SQLITE_TEXT && i < value.integer; i++)
        sum = (sum ^ ((const uint8_t *)value.data)[i]) * CHECKSUM_PRIME;
    return sum;
}

static int64_t checksum_of_row(const CheckedTable *table, sqlite3_stmt *row)
{
    uint64_t sum = CHECKSUM_START;
    for (int column = 0; column < table->checksum_column; column++) {
        DbValue value = {.type = sqlite3_column_type(row, column)};
        if (value.type == SQLITE_TEXT)
            value.data = sqlite3_column_blob(row, column);
        if (value.type == SQLITE_INTEGER)
            value.integer = sqlite3_column_int64(row, column);
        else
            value.integer = sqlite3_column_bytes(row, column);
        sum = add_value(sum, value);
    }
    return sum;
}

bool row_is_unconverted(const CheckedTable *table, sqlite3_stmt *row)
{
    return sqlite3_column_type(row, table->checksum_column) == SQLITE_NULL;
}

bool row_is_sound(const Db *db, const CheckedTable *table, sqlite3_stmt *row)
{
    if (row_is_unconverted(table, row))
        return db->converting;
    return sqlite3_column_int64(row, table->checksum_column) == checksum_of_row(table, row);
}

bool row_next(Db *db, const CheckedTable *table, sqlite3_stmt *rows)
{
    if (!db_next(db, rows))
        return false;
    if (!row_is_sound(db, table, rows))
        db_fail_damaged(db, "a row of %s does not match its checksum", table->name);
    return !db_failed(db);
}

sqlite3_stmt *row_query(Db *db, const CheckedTable *table, int64_t key, int64_t second_key)
{
    if (table->two_keys)
        return db_query(db, table->select, DB_INT(key), DB_INT(second_key));
    return db_query(db, table->select, DB_INT(key));
}

void row_insert_values(Db *db, const char *sql, const DbValue *values)
{
    uint64_t sum = CHECKSUM_START;
    int count = 0;
    for (; values[count].type != 0; count++) {
        DbValue value = values[count];
        if (value.type != SQLITE_INTEGER && !value.data)
            value.type = SQLITE_NULL;
        if (value.type == SQLITE_TEXT)
            value.integer = strlen(value.data);
        sum = add_value(sum, value);
    }
    sqlite3_stmt *statement = db_bind(db, sql, values);
    if (statement)
        db_note(db, sqlite3_bind_int64(statement, count + 1, sum));
    db_finish(db, statement);
}

void row_seal(Db *db, const CheckedTable *table, int64_t key, int64_t second_key)
{
    sqlite3_stmt *row = row_query(db, table, key, second_key);
    int64_t sum = 0;
    if (db_next(db, row))
        sum = checksum_of_row(table, row);
    sqlite3_reset(row);
    db_run(db, table->seal, DB_INT(key), DB_INT(second_key), DB_INT(sum));
    db_expect_change(db);
}

int64_t rows_count(Db *db, const CheckedTable *table, sqlite3_stmt *rows)
{
    int64_t count = 0;
    while (row_next(db, table, rows))
        count++;
    sqlite3_reset(rows);
    return count;
}

static sqlite3_stmt *rows_from(Db *db, const RowWalk *walk, int64_t key)
{
    if (walk->table->two_keys)
        return db_query(db, walk->sql, DB_INT(key), DB_INT(walk->session));
    return db_query(db, walk->sql, DB_INT(key));
}

static bool is_unreadable_at(Db *db, const RowWalk *walk, int64_t key)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *row = rows_from(db, walk, key);
    db_next(db, row);
    return db_pass_damage(db);
}

/* Far above any position or id. */
#define MAX_KEY (INT64_C(1) << 61)

/* A damaged page hides a range of keys, and nothing says where that ends. So this doubles the distance until a seek
 * works, and then bisects for the first key at which one does. It gives 0 if none does. */
static int64_t first_readable_after(Db *db, const RowWalk *walk, int64_t key)
{
    int64_t bad = key, good = key + 1;
    while (is_unreadable_at(db, walk, good)) {
        if (good >= MAX_KEY)
            return 0;
        bad = good;
        good += good - key;
    }
    while (good - bad > 1) {
        int64_t middle = bad + (good - bad) / 2;
        if (is_unreadable_at(db, walk, middle))
            bad = middle;
        else
            good = middle;
    }
    return good;
}

/* More damaged pages than this in one table end a walk, so that a file of noise cannot keep it busy. */
#define MAX_DETOURS 1000

void rows_walk(Db *db, const RowWalk *walk)
{
    int64_t from = 0;
    for (int detours = 0; detours < MAX_DETOURS; detours++) {
        sqlite3_stmt *row = rows_from(db, walk, from);
        bool going = true;
        while (going && db_next(db, row)) {
            if (row_is_sound(db, walk->table, row)) {
                from = MAX(from, MIN(sqlite3_column_int64(row, walk->key_column), MAX_KEY));
                going = walk->visit(walk->context, row);
            } else {
                db_fail_damaged(db, "a row of %s does not match its checksum", walk->table->name);
                db_pass_damage(db);
            }
        }
        sqlite3_reset(row);
        if (!going || !db_pass_damage(db))
            return;
        from = first_readable_after(db, walk, from);
        if (from == 0)
            return;
    }
}
