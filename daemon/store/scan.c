#include "store/scan.h"

#include "lib/text.h"
#include "lib/timestamp.h"
#include "store/decoder.h"
#include "store/read_tables.h"
#include "store/scan_plan.h"

typedef struct {
    int64_t since_ns, until_ns;
} ScanRange;

/* A chunk gives frames up to the first whole minute of the range, then rollups, then frames again. */
enum {
    RANGE_BEFORE,
    RANGE_MINUTES,
    RANGE_AFTER,
    RANGE_COUNT
};

/* The block has nothing that is wanted. */
#define SKIPPED 1

typedef struct {
    Db *db;
    const Scan *scan;
    ScanRange ranges[RANGE_COUNT];
    bool has_begun;
    int callback_result;

    Map layouts; /* By id. One that comes back keeps its address, by which readers know it. */
    int64_t layout;
    Decoder *decoder;
    NameReader name_reader;
    const NameTable *names;         /* Of the block that is being loaded. */
    const NameTable *decoder_names; /* Those from which the decoder's targets were made, or NULL if they have gone. */
    size_t cursor, decoder_cursor;  /* In those two. The decoder asks about rising ids. */
    bool lacks_full_names;
    MemoryCharge charge; /* For the names, and the block that is being loaded. */
} FrameScan;

static void frame_scan_done(FrameScan *pass)
{
    decoder_free(pass->decoder);
    MAP_FOREACH (entry, &pass->layouts)
        layout_unref(entry->value);
    map_done(&pass->layouts);
    name_reader_done(&pass->name_reader);
    memory_charge_done(&pass->charge);
}
DEFINE_SCOPED_VALUE(FrameScan, frame_scan_done)

static void divide_range(FrameScan *pass)
{
    int64_t since = MAX(pass->scan->since_ns, -2 * BLOCK_MAX_LENGTH_NS), until = MAX(pass->scan->until_ns, since);
    int64_t first = minute_of(since - 1) + 1, last = minute_of(until);
    bool whole = pass->scan->rollups && first < last;
    int64_t start = whole ? first * NS_PER_MINUTE : until, end = whole ? last * NS_PER_MINUTE : until;
    pass->ranges[RANGE_BEFORE] = (ScanRange){since, start};
    pass->ranges[RANGE_MINUTES] = (ScanRange){start, end};
    pass->ranges[RANGE_AFTER] = (ScanRange){end, until};
}

static bool may_want(const Scan *scan, const NameTable *names, const NameEntry *entry)
{
    return kind_is_wanted(scan->kinds, entry->kind) &&
           (!scan->target_name || text_equal(scan->target_name, names_name(names, entry)));
}

static int find_target(void *context, uint32_t id, Target **ret, Error *error)
{
    FrameScan *pass = context;
    const Scan *scan = pass->scan;
    const NameEntry *entry = names_seek(pass->names, &pass->cursor, id);
    if (!entry && !pass->lacks_full_names)
        return error_set(error, -EBADMSG, "a target has lost its name");
    if (!entry || !may_want(scan, pass->names, entry))
        return 0;
    SCOPED(target_unref) Target *target = names_target(pass->names, entry);
    if (!target)
        return error_set(error, -EBADMSG, "the name of a target is malformed");
    if (!scan->wants_target || scan->wants_target(scan->context, target))
        *ret = STEAL(target);
    return 0;
}

static bool target_has_changed(void *context, uint32_t id)
{
    FrameScan *pass = context;
    if (pass->names == pass->decoder_names)
        return false;
    const NameEntry *entry = names_seek(pass->names, &pass->cursor, id);
    if (!entry || !pass->decoder_names)
        return true;
    /* A target keeps its kind, so this one was left out before too. */
    if (!kind_is_wanted(pass->scan->kinds, entry->kind))
        return false;
    const NameEntry *old = names_seek(pass->decoder_names, &pass->decoder_cursor, id);
    return !old || !names_equal(pass->names, entry, pass->decoder_names, old);
}

static bool wants_extra(void *context, const Target *target)
{
    const FrameScan *pass = context;
    return pass->scan->wants_extra_target(pass->scan->context, target);
}

static int use_layout(FrameScan *pass, int64_t id, bool may_have_gone, Error *error)
{
    if (pass->decoder && pass->layout == id)
        return 0;
    Layout *layout = map_get(&pass->layouts, id);
    if (!layout) {
        int r = read_layout(pass->db, id, &layout, error);
        if (r == -EBADMSG || (r == -ENOENT && !may_have_gone)) {
            db_fail_damaged(pass->db, "a layout is missing or damaged");
            db_pass_damage(pass->db);
            return ERROR_BAD_BLOCK;
        }
        if (r < 0)
            return r;
        map_put(&pass->layouts, id, layout);
    }
    const Scan *scan = pass->scan;
    BlockKey key = {.find_target = find_target,
                    .has_changed = target_has_changed,
                    .wants_extra = scan->wants_extra_target ? wants_extra : NULL,
                    .context = pass,
                    .layout = layout,
                    .charged = true};
    for (size_t i = 0; i < layout->columns.count; i++) {
        const Column *column = &layout->columns.items[i];
        if (!scan->wants_column || scan->wants_column(scan->context, column))
            columns_add(&key.columns, i);
        else if (scan->wants_extra_column && scan->wants_extra_column(scan->context, column))
            columns_add(&key.extra_columns, i);
    }
    decoder_free(EXCHANGE(pass->decoder, decoder_new(&key)));
    pass->layout = id;
    return 0;
}

static bool lacks_wanted_name(const Scan *scan, const NameTable *names)
{
    if (!scan->target_name)
        return false;
    ARRAY_FOREACH (entry, names->entries)
        if (may_want(scan, names, entry))
            return false;
    return true;
}

/* It may wait for memory, so no transaction must be open. */
static int load_block(FrameScan *pass, const NameTable *names, const Bytes *block, Error *error)
{
    pass->names = names;
    pass->cursor = pass->decoder_cursor = 0;
    int r = decoder_load(pass->decoder, block->items, block->count, error);
    pass->decoder_names = r == 0 ? names : NULL;
    return r == -EBADMSG ? ERROR_BAD_BLOCK : r;
}

/* Reads its names too. */
static int read_chunk_block(FrameScan *pass, const Part *chunk, BlockTable table, Bytes *ret)
{
    NameReader *reader = &pass->name_reader;
    bool wants_full_names = table == BLOCK_FULL && kinds_left_out_of_rollups(pass->scan->kinds) != 0;
    pass->lacks_full_names = table == BLOCK_FULL && !wants_full_names && chunk->full_names_bytes > 0;
    /* The load moves the reader's names to its `previous`, and ends those that were there. */
    pass->decoder_names = pass->decoder_names == &reader->names ? &reader->previous : NULL;
    int r = name_reader_load_chunk(reader, chunk, wants_full_names);
    if (r < 0)
        return r;
    if (lacks_wanted_name(pass->scan, &reader->names))
        return SKIPPED;
    return block_read(pass->db, chunk, table, ret);
}

/* The next chunk, or its intervals, have gone. */
static int overtaken(Error *error)
{
    return error_set(error, -ENOENT,
                     "the answer is not whole: intervals expired, or their session was deleted, while they were being "
                     "read; ask again for what is left");
}

/* Reads the chunk's rollups if they will do, and otherwise its intervals. */
static int read_block(FrameScan *pass, const Part *planned, bool rollups_will_do, Bytes *ret, Error *error)
{
    Db *db = pass->db;
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    Part chunk = scan_plan_reread(db, planned);
    if (db_failed(db))
        return db_check(db, error);
    /* Rollups stand in for intervals that have expired. For damaged ones they would hide the loss. */
    bool full_has_expired = chunk.full_bytes == 0 && !chunk.damaged;
    /* Until something is read, the scan may as well have begun later. */
    if (pass->has_begun && (chunk.position == 0 || (!rollups_will_do && planned->full_bytes > 0 && full_has_expired)))
        return overtaken(error);
    if (chunk.position == 0)
        return SKIPPED;
    pass->has_begun = true;
    bool rollups = rollups_will_do || full_has_expired;
    if (chunk.layout == 0 || (rollups ? chunk.rollup_bytes : chunk.full_bytes) == 0)
        return ERROR_BAD_BLOCK;
    int r = use_layout(pass, chunk.layout, /* may_have_gone */ false, error);
    if (r == 0)
        r = read_chunk_block(pass, &chunk, rollups ? BLOCK_ROLLUPS : BLOCK_FULL, ret);
    return db_check(db, error) ?: r;
}

static int load_chunk_block(FrameScan *pass, const Part *chunk, bool rollups_will_do, Error *error)
{
    SCOPED(bytes_done) Bytes block = {0};
    int r = read_block(pass, chunk, rollups_will_do, &block, error);
    if (r != 0)
        return r;
    r = memory_charge_set(&pass->charge, name_reader_bytes(&pass->name_reader) + block.capacity, error);
    if (r == 0)
        r = load_block(pass, &pass->name_reader.names, &block, error);
    if (r == ERROR_BAD_BLOCK)
        db_note_bad_chunk(pass->db, (ChunkKey){chunk->session, chunk->position});
    return r;
}

/* Gives the decoder the block that suits the range, or the chunk's intervals if its rollups are damaged. */
static int load_chunk(FrameScan *pass, const Part *chunk, bool whole_minutes, Error *error)
{
    KindSet kinds = pass->scan->kinds;
    bool rollups_will_do = whole_minutes && (kinds == 0 || (kinds_left_out_of_rollups(kinds) & chunk->kinds) == 0);
    int r = load_chunk_block(pass, chunk, rollups_will_do, error);
    if (r == ERROR_BAD_BLOCK && rollups_will_do && chunk->full_bytes > 0)
        r = load_chunk_block(pass, chunk, /* rollups_will_do */ false, error);
    return r;
}

static bool batch_is_still_held(Db *db, const Part *batch)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    SessionHead head = head_read(db, batch->session);
    return head.id != 0 && !head.deleted && batch->position > head.expired;
}

static int load_batch(FrameScan *pass, const Part *batch, const NameTable *names, Error *error)
{
    if (batch->layout == 0)
        return ERROR_BAD_BLOCK;
    int r = use_layout(pass, batch->layout, /* may_have_gone */ true, error);
    if (r == -ENOENT && batch_is_still_held(pass->db, batch))
        r = use_layout(pass, batch->layout, /* may_have_gone */ false, error);
    if (r < 0)
        return r;
    pass->lacks_full_names = false;
    r = load_block(pass, names, &batch->block, error);
    /* Only now, since the name may be among those that are lost. */
    return r == 0 && lacks_wanted_name(pass->scan, names) ? SKIPPED : r;
}

/* Moves the start of the range past each frame that it visits. */
static int visit_frames(FrameScan *pass, ScanRange *range)
{
    const Frame *frame;
    int64_t since_ns = range->since_ns;
    while (pass->callback_result >= 0) {
        int r = decoder_next(pass->decoder, &frame, NULL);
        if (r < 0)
            return ERROR_BAD_BLOCK;
        if (r == 0 || frame_midpoint(frame) >= range->until_ns)
            break;
        if (frame_midpoint(frame) >= since_ns) {
            pass->callback_result = pass->scan->visit(pass->scan->context, frame);
            range->since_ns = frame_midpoint(frame) + 1;
        }
    }
    return 0;
}

/* Takes the result of loading the part's block. */
static int read_loaded(FrameScan *pass, const Part *part, ScanRange range, int loaded, Error *error)
{
    int r = loaded;
    if (r == 0)
        r = visit_frames(pass, &range);
    if (r != ERROR_BAD_BLOCK)
        return MIN(r, 0);
    if (part->is_batch && part->layout != 0)
        db_note_bad_chunk(pass->db, (ChunkKey){part->session, part->position});
    if (!pass->scan->lost)
        return error_set(error, r,
                         "the intervals from %s to %s are lost to damage in the store, though other times can be read",
                         timestamp_format(part->first_ns).text, timestamp_format(part->last_ns).text);
    pass->callback_result = pass->scan->lost(pass->scan->context, MAX(part->first_ns, range.since_ns),
                                             MIN(part->last_ns + 1, range.until_ns));
    return 0;
}

static int read_chunk(FrameScan *pass, const Part *chunk, Error *error)
{
    int r = 0;
    for (int i = 0; i < RANGE_COUNT && r == 0 && pass->callback_result >= 0; i++) {
        ScanRange range = pass->ranges[i];
        if (range.since_ns == range.until_ns || !part_overlaps(chunk, range.since_ns, range.until_ns))
            continue;
        int loaded = load_chunk(pass, chunk, /* whole_minutes */ i == RANGE_MINUTES, error);
        r = read_loaded(pass, chunk, range, loaded, error);
    }
    return r;
}

int scan_frames_of(Db *db, const Scan *scan, int *ret_callback, Error *error)
{
    SCOPED(scan_plan_done) ScanPlan plan = {0};
    int r = scan_plan_make(db, scan->session, scan->since_ns, scan->until_ns, /* with_names */ true, &plan, error);
    SCOPED(frame_scan_done) FrameScan pass = {.db = db, .scan = scan, .name_reader.db = db};
    divide_range(&pass);
    db->has_called_back = r == 0;
    for (size_t i = 0; i < plan.parts.count && r == 0 && pass.callback_result >= 0; i++) {
        const Part *part = &plan.parts.items[i];
        if (part->is_batch) {
            int loaded = load_batch(&pass, part, map_get(&plan.batch_names, part->layout), error);
            r = read_loaded(&pass, part, (ScanRange){scan->since_ns, scan->until_ns}, loaded, error);
        } else {
            r = read_chunk(&pass, part, error);
        }
    }
    *ret_callback = MIN(pass.callback_result, 0);
    return r;
}
