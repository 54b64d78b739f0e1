#include "store/scan.h"

#include "lib/text.h"
#include "lib/timestamp.h"
#include "store/decoder.h"
#include "store/format.h"
#include "store/read_tables.h"

typedef struct {
    int64_t since_ns, until_ns;
} ScanRange;

typedef struct {
    int64_t layout;
    int64_t first_ns, last_ns;
} BlockLabel;

typedef struct {
    BlockLabel label;
    size_t offset, size; /* In Cursor.batch_bytes. */
} StoredBatch;

/* A chunk gives frames up to the first whole minute of the range, then rollups, then frames again. */
typedef enum {
    PART_BEFORE,
    PART_MINUTES,
    PART_AFTER,
    PART_COUNT
} ChunkPart;

typedef struct {
    int64_t position; /* 0 if there is none. */
    bool in_full;
} NextChunk;

struct Cursor {
    Db *db;
    Scan scan;
    ScanRange parts[PART_COUNT];

    /* Chunks never change, so they are read as they are reached. Each is looked up while the one before it is still
     * there. They go oldest first, so none can go unnoticed. */
    NextChunk next;
    int64_t last_position;
    ChunkPart part;
    bool has_begun;
    /* Batches are about to become chunks, so they are copied at the start. There are few. */
    ARRAY(StoredBatch) batches;
    Bytes batch_bytes;
    size_t next_batch;

    Map layouts; /* By id. One that comes back keeps its address, by which readers know it. */
    int64_t layout;
    Decoder *decoder;
    BlockLabel block; /* The one that is being decoded. */
    bool decoding, lookup_failed;
    ScanRange range; /* What is wanted of it. */
};

/* Statements see one state of the store until this one is reset. Unlike BEGIN, it also works inside a statement. */
static sqlite3_stmt *hold_snapshot(Db *db)
{
    sqlite3_stmt *statement = db_query(db, "SELECT 1 FROM state");
    db_next(db, statement);
    return statement;
}

static int64_t saturated_sum(int64_t a, int64_t positive)
{
    return a > INT64_MAX - positive ? INT64_MAX : a + positive;
}

static void divide_range(Cursor *cursor)
{
    int64_t since = MAX(cursor->scan.since_ns, -2 * BLOCK_MAX_LENGTH_NS), until = MAX(cursor->scan.until_ns, since);
    int64_t first = minute_of(since - 1) + 1, last = minute_of(until);
    bool whole = cursor->scan.rollups && first < last;
    int64_t start = whole ? first * NS_PER_MINUTE : until, end = whole ? last * NS_PER_MINUTE : until;
    cursor->parts[PART_BEFORE] = (ScanRange){since, start};
    cursor->parts[PART_MINUTES] = (ScanRange){start, end};
    cursor->parts[PART_AFTER] = (ScanRange){end, until};
}

/* The positions between which the wanted targets were recorded. */
static void find_lifetime(const Cursor *cursor, int64_t *joined, int64_t *gone)
{
    *joined = 0;
    *gone = INT64_MAX;
    if (!cursor->scan.target_name)
        return;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(cursor->db,
                                 "SELECT min(joined), max(coalesce(gone, ?3)) FROM targets INDEXED BY targets_by_name "
                                 "CROSS JOIN layouts ON layouts.id = targets.layout WHERE name = ?1 AND session = ?2",
                                 DB_TEXT(cursor->scan.target_name), DB_INT(cursor->scan.session), DB_INT(INT64_MAX));
    if (db_next(cursor->db, row)) {
        *joined = sqlite3_column_int64(row, 0);
        *gone = sqlite3_column_int64(row, 1);
    }
}

static NextChunk find_next_chunk(const Cursor *cursor, int64_t from)
{
    const Scan *scan = &cursor->scan;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(cursor->db,
                                 "SELECT position, full_bytes FROM chunks "
                                 "WHERE session = ? AND position BETWEEN ? AND ? AND +last_ns >= ? AND first_ns < ? "
                                 "ORDER BY position LIMIT 1",
                                 DB_INT(scan->session), DB_INT(from), DB_INT(cursor->last_position),
                                 DB_INT(scan->since_ns), DB_INT(scan->until_ns));
    int64_t position = db_next(cursor->db, row) ? sqlite3_column_int64(row, 0) : 0;
    if (position < from || position > cursor->last_position)
        return (NextChunk){0};
    return (NextChunk){position, sqlite3_column_int64(row, 1) != 0};
}

static void find_chunks(Cursor *cursor, int64_t joined, int64_t gone)
{
    const Scan *scan = &cursor->scan;
    /* A chunk has the position of its last batch. */
    int64_t last = db_run(cursor->db, "SELECT min(position) FROM chunks WHERE session = ? AND position >= ?",
                          DB_INT(scan->session), DB_INT(gone));
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(cursor->db,
                                 "SELECT min(position), max(position) FROM chunks INDEXED BY chunks_by_time "
                                 "WHERE session = ? AND last_ns BETWEEN ? AND ? AND first_ns < ?",
                                 DB_INT(scan->session), DB_INT(scan->since_ns),
                                 DB_INT(saturated_sum(scan->until_ns, CHUNK_MAX_SPAN_NS)), DB_INT(scan->until_ns));
    if (!db_next(cursor->db, row) || gone == 0)
        return;
    cursor->last_position = MIN(sqlite3_column_int64(row, 1), MIN(last ?: INT64_MAX, INT64_MAX - 1));
    cursor->next = find_next_chunk(cursor, MAX(sqlite3_column_int64(row, 0), MAX(joined, 1)));
}

/* From the first three columns. */
static BlockLabel label_of(sqlite3_stmt *row)
{
    return (BlockLabel){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2)};
}

static void copy_batches(Cursor *cursor, int64_t joined, int64_t gone)
{
    const Scan *scan = &cursor->scan;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(cursor->db,
                 "SELECT layout, first_ns, last_ns, block FROM batches "
                 "WHERE position BETWEEN ? AND ? AND session = ? AND last_ns >= ? AND first_ns < ? ORDER BY position",
                 DB_INT(joined), DB_INT(gone), DB_INT(scan->session), DB_INT(scan->since_ns), DB_INT(scan->until_ns));
    while (db_next(cursor->db, row)) {
        const void *block = sqlite3_column_blob(row, 3);
        size_t size = sqlite3_column_bytes(row, 3);
        ARRAY_PUSH(cursor->batches, (StoredBatch){label_of(row), cursor->batch_bytes.count, size});
        bytes_append(&cursor->batch_bytes, block, size);
    }
}

int cursor_open(Db *db, const Scan *scan, Cursor **ret, Error *error)
{
    SCOPED(cursor_close) Cursor *cursor = xcalloc(1, sizeof(*cursor));
    *cursor = (Cursor){.db = db, .scan = *scan};
    ARRAY_RESERVE(cursor->batch_bytes, 1);
    divide_range(cursor);

    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = hold_snapshot(db);
    int64_t joined, gone;
    find_lifetime(cursor, &joined, &gone);
    find_chunks(cursor, joined, gone);
    copy_batches(cursor, joined, gone);
    int r = db_check(db, error);
    if (r == 0)
        *ret = STEAL(cursor);
    return r;
}

void cursor_close(Cursor *cursor)
{
    if (!cursor)
        return;
    decoder_free(cursor->decoder);
    MAP_FOREACH (entry, &cursor->layouts)
        layout_unref(entry->value);
    map_done(&cursor->layouts);
    free(cursor->batches.items);
    bytes_done(&cursor->batch_bytes);
    free(cursor);
}

static int find_target(void *context, uint32_t id, Target **ret, Error *error)
{
    Cursor *cursor = context;
    const Scan *scan = &cursor->scan;
    SCOPED(target_unref) Target *target = NULL;
    int r = read_target(cursor->db, cursor->layout, id, &target, error);
    cursor->lookup_failed = r < 0;
    if (r < 0)
        return r;
    if ((!scan->kinds || scan->kinds & KIND_BIT(target->kind)) &&
        (!scan->target_name || text_equal(scan->target_name, target->name)) &&
        (!scan->wants_target || scan->wants_target(scan->context, target)))
        *ret = STEAL(target);
    return 0;
}

static int use_layout(Cursor *cursor, int64_t id, Error *error)
{
    if (cursor->decoder && cursor->layout == id)
        return 0;
    Layout *layout = map_get(&cursor->layouts, id);
    if (!layout) {
        int r = read_layout(cursor->db, id, &layout, error);
        if (r < 0)
            return r;
        map_put(&cursor->layouts, id, layout);
    }
    BlockKey key = {.find_target = find_target, .context = cursor, .layout = layout, .charged = true};
    for (size_t i = 0; i < layout->columns.count; i++)
        if (!cursor->scan.wants_column || cursor->scan.wants_column(cursor->scan.context, &layout->columns.items[i]))
            columns_add(&key.columns, i);
    decoder_free(EXCHANGE(cursor->decoder, decoder_new(&key)));
    cursor->layout = id;
    return 0;
}

/* Takes a result of the decoder. Damage within a block says nothing about the rest of the store. */
static int blame_block(const Cursor *cursor, int result, Error *error)
{
    if (result != -EBADMSG || cursor->lookup_failed)
        return result;
    SCOPED(free) char *cause = xstrdup(error ? error->message : "");
    return error_set(error, ERROR_BAD_BLOCK, "the intervals from %s to %s cannot be read, though other times can: %s",
                     timestamp_format(cursor->block.first_ns).text, timestamp_format(cursor->block.last_ns).text,
                     cause);
}

static int load_block(Cursor *cursor, BlockLabel label, const void *block, size_t size, Error *error)
{
    cursor->block = label;
    int r = use_layout(cursor, label.layout, error)
                ?: blame_block(cursor, decoder_load(cursor->decoder, block, size, error), error);
    cursor->decoding = r == 0;
    return r;
}

static int load_chunk(Cursor *cursor, int64_t position, BlockLabel label, bool rollups, Error *error)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(cursor->db,
                                 rollups ? "SELECT block FROM rollup_blocks WHERE position = ?"
                                         : "SELECT block FROM full_blocks WHERE position = ?",
                                 DB_INT(position));
    if (!db_next(cursor->db, row))
        return db_check(cursor->db, error) ?: error_set(error, -EBADMSG, "a chunk has lost its frames");
    const void *block = sqlite3_column_blob(row, 0);
    int r = load_block(cursor, label, block, sqlite3_column_bytes(row, 0), error);
    /* The chunk is still there, so its layout and its targets should be. */
    return r == -ENOENT ? error_set(error, -EBADMSG, "a chunk has lost its layout or a target") : r;
}

/* The first part from `part` on that has anything of the chunk, or PART_COUNT. */
static ChunkPart find_part(const Cursor *cursor, BlockLabel label, ChunkPart part)
{
    for (; part < PART_COUNT; part++)
        if (MAX(cursor->parts[part].since_ns, label.first_ns) <= MIN(cursor->parts[part].until_ns - 1, label.last_ns))
            break;
    return part;
}

/* The next chunk, or its intervals, have gone. Until something is read, the scan may as well have begun later. */
static int handle_expiry(Cursor *cursor, Error *error)
{
    int r = db_check(cursor->db, error);
    if (r < 0)
        return r;
    if (cursor->has_begun)
        return error_set(error, -ENOENT,
                         "the answer is not whole: intervals expired, or their session was deleted, while they were "
                         "being read; ask again for what is left");
    cursor->next = find_next_chunk(cursor, cursor->next.position);
    cursor->has_begun = true; /* Only once, or a damaged store could make it loop. */
    return db_check(cursor->db, error);
}

/* Loads the next part of a chunk, if that has any in the range, and moves on after its last. */
static int advance_in_chunks(Cursor *cursor, Error *error)
{
    NextChunk chunk = cursor->next;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(
        cursor->db, "SELECT layout, first_ns, last_ns, full_bytes FROM chunks WHERE session = ? AND position = ?",
        DB_INT(cursor->scan.session), DB_INT(chunk.position));
    if (!db_next(cursor->db, row))
        return handle_expiry(cursor, error);
    BlockLabel label = label_of(row);
    ChunkPart part = find_part(cursor, label, cursor->part);
    bool in_full = sqlite3_column_int64(row, 3) != 0;
    if (chunk.in_full && !in_full && part != PART_MINUTES)
        return handle_expiry(cursor, error);

    cursor->part = find_part(cursor, label, MIN(part + 1, PART_COUNT));
    if (cursor->part == PART_COUNT) {
        cursor->next = find_next_chunk(cursor, chunk.position + 1);
        cursor->part = PART_BEFORE;
    }
    int r = db_check(cursor->db, error);
    if (r < 0 || part == PART_COUNT)
        return r;
    cursor->range = cursor->parts[part];
    cursor->has_begun = true;
    return load_chunk(cursor, chunk.position, label, part == PART_MINUTES || !in_full, error);
}

static int advance_in_batches(Cursor *cursor, Error *error)
{
    const StoredBatch *batch = &cursor->batches.items[cursor->next_batch++];
    cursor->range = (ScanRange){cursor->scan.since_ns, cursor->scan.until_ns};
    return load_block(cursor, batch->label, cursor->batch_bytes.items + batch->offset, batch->size, error);
}

int cursor_next(Cursor *cursor, const Frame **ret, Error *error)
{
    for (;;) {
        int r;
        if (cursor->decoding) {
            r = blame_block(cursor, decoder_next(cursor->decoder, ret, error), error);
            cursor->decoding = r > 0 && frame_midpoint(*ret) < cursor->range.until_ns;
            if (cursor->decoding && frame_midpoint(*ret) >= cursor->range.since_ns)
                return 1;
        } else if (cursor->next.position != 0) {
            r = advance_in_chunks(cursor, error);
        } else if (cursor->next_batch < cursor->batches.count) {
            r = advance_in_batches(cursor, error);
        } else {
            return 0;
        }
        if (r == ERROR_BAD_BLOCK && cursor->scan.lost)
            r = cursor->scan.lost(cursor->scan.context, MAX(cursor->block.first_ns, cursor->range.since_ns),
                                  MIN(cursor->block.last_ns + 1, cursor->range.until_ns));
        if (r < 0)
            return r;
    }
}
