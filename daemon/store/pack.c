/* Turns batches into chunks. */
#include <inttypes.h>

#include "lib/log.h"
#include "store/chunk_writer.h"
#include "store/decoder.h"
#include "store/encoder.h"
#include "store/format.h"
#include "store/read_tables.h"
#include "store/rollup.h"
#include "store/upkeep_steps.h"

/* Longer chunks would be little smaller, and a scan has to read the batches that wait one by one. */
#define ENOUGH_FRAMES 256
#define ENOUGH_NS (4 * NS_PER_MINUTE)
/* Each series takes memory while it is packed, and cgroups that come and go bring new ones. */
#define MAX_NEW_SERIES 4096

/* Consecutive batches of one session. */
typedef struct {
    int64_t session, layout, position;
    int64_t first_ns, last_ns, clock_ns;
    int64_t bytes, frames, count;
} BatchRun;

typedef struct {
    BatchRun run;
    int64_t first_clock_ns;
    bool may_grow;
} PackCandidate;

static BatchRun run_of(sqlite3_stmt *row)
{
    return (BatchRun){
        .session = sqlite3_column_int64(row, 0),
        .layout = sqlite3_column_int64(row, 1),
        .position = sqlite3_column_int64(row, 2),
        .first_ns = sqlite3_column_int64(row, 3),
        .last_ns = sqlite3_column_int64(row, 4),
        .clock_ns = sqlite3_column_int64(row, 5),
        .bytes = sqlite3_column_int64(row, 6),
        .frames = sqlite3_column_int64(row, 7),
        .count = 1,
    };
}

static void run_extend(BatchRun *run, BatchRun next)
{
    next.first_ns = run->first_ns;
    next.bytes += run->bytes;
    next.frames += run->frames;
    next.count += run->count;
    *run = next;
}

/* Chunks end with a minute where they can, so that the minute has one rollup. */
static bool run_ends_before(const WriterDb *writer_db, const BatchRun *run, const BatchRun *next)
{
    if (next->layout != run->layout || next->first_ns < run->last_ns ||
        (uint64_t)next->last_ns - (uint64_t)run->first_ns >= CHUNK_MAX_SPAN_NS)
        return true;
    if (minute_of(next->first_ns) == minute_of(run->last_ns))
        return run->bytes >= writer_db_step_bytes(writer_db);
    return run->bytes >= writer_db_chunk_bytes(writer_db) ||
           (run->frames >= ENOUGH_FRAMES && next->first_ns - run->first_ns >= ENOUGH_NS);
}

/* The first run that is complete, or that no more batches are worth waiting for. Its count is 0 if there is none.
 * This only chooses: read_batches() checks the rows. */
static PackCandidate find_candidate(WriterDb *writer_db)
{
    SCOPED(map_done) Map open = {0}; /* By session. */
    PackCandidate found = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(&writer_db->db,
                 "SELECT session, layout, position, first_ns, last_ns, clock_ns, length(block), frames, "
                 "state IN ('running', 'paused') AND layout != 0 AND previous IS NOT NULL AND position > ? "
                 "FROM batches CROSS JOIN sessions ON id = session WHERE name IS NOT NULL ORDER BY position",
                 DB_INT(writer_db->bad_batch));
    while (found.run.count == 0 && db_next(&writer_db->db, row)) {
        BatchRun batch = run_of(row);
        PackCandidate *candidate = map_get(&open, batch.session);
        if (!candidate)
            map_put(
                &open, batch.session,
                xmemdup(&(PackCandidate){batch, batch.clock_ns, sqlite3_column_int(row, 8)}, sizeof(PackCandidate)));
        else if (run_ends_before(writer_db, &candidate->run, &batch))
            found = *candidate;
        else
            run_extend(&candidate->run, batch);
    }
    /* Only chunks expire, so batches must not wait for a large part of the retention. */
    int64_t overdue_ns = writer_db_clock(writer_db) - MIN(2 * CHUNK_MAX_SPAN_NS, writer_db->retention.full_ns / 4);
    MAP_FOREACH (entry, &open) {
        SCOPED(free) PackCandidate *candidate = entry->value;
        if (found.run.count == 0 && (!candidate->may_grow || candidate->first_clock_ns < overdue_ns))
            found = *candidate;
    }
    return found;
}

/* The run's batches, and the next batch of its layout if there is one. */
static PartList read_batches(Db *db, const SessionHead *head, const BatchRun *run)
{
    PartList batches = {0};
    int64_t previous = head->packed;
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(db, "SELECT * FROM batches WHERE session = ? ORDER BY position", DB_INT(head->id));
    while (row_next(db, &batches_table, row)) {
        Part batch = batch_of_row(row);
        if (batch.position <= previous || (!batch.unconverted && batch.previous != previous))
            break;
        previous = batch.position;
        if (batch.layout != run->layout)
            continue;
        parts_add_batch(&batches, row);
        if (batch.position > run->position)
            return batches;
    }
    if (previous != head->stored || batches.count == 0)
        db_fail_damaged(db, "a batch of session %" PRId64 " is missing", head->id);
    return batches;
}

typedef struct {
    const NameTable *names; /* Of all the batches. */
    NameTable used;         /* Those that the frames so far have. */
    /* The second decoder leaves out the kinds that rollups do. It is NULL if there are none. */
    Decoder *decoder, *rollup_decoder;
    Encoder *full, *rollups;
    Rollup *rollup;
} Packer;

static void packer_done(Packer *packer)
{
    names_done(&packer->used);
    decoder_free(packer->decoder);
    decoder_free(packer->rollup_decoder);
    encoder_free(packer->full);
    encoder_free(packer->rollups);
    rollup_free(packer->rollup);
}
DEFINE_SCOPED_VALUE(Packer, packer_done)

/* Packing needs nothing of a target but its id. */
static Target *bare_target(uint32_t id)
{
    Target *target = target_new(TARGET_MACHINE, "");
    target->id = id;
    return target;
}

static int find_any_target(void *context, uint32_t id, Target **ret, Error *error)
{
    Packer *packer = context;
    const NameEntry *entry = names_find(packer->names, id);
    if (!entry)
        return error_set(error, -EBADMSG, "a target has lost its name");
    names_add(&packer->used, packer->names, entry);
    *ret = bare_target(id);
    return 0;
}

static int find_rolled_up_target(void *context, uint32_t id, Target **ret, Error *error)
{
    (void)error;
    const Packer *packer = context;
    const NameEntry *entry = names_find(packer->names, id);
    if (entry && kind_is_rolled_up(entry->kind))
        *ret = bare_target(id);
    return 0;
}

static void packer_start(Packer *packer, Layout *layout, const NameTable *names)
{
    BlockKey key = {.find_target = find_any_target, .context = packer, .layout = layout};
    memset(&key.columns, 0xff, sizeof(key.columns));
    *packer = (Packer){.names = names,
                       .decoder = decoder_new(&key),
                       .full = encoder_new(/* rollups */ false),
                       .rollups = encoder_new(/* rollups */ true),
                       .rollup = rollup_new()};
    key.find_target = find_rolled_up_target;
    ARRAY_FOREACH (entry, names->entries)
        if (!packer->rollup_decoder && !kind_is_rolled_up(entry->kind))
            packer->rollup_decoder = decoder_new(&key);
}

static void add_rollup(Packer *packer, Frame *rollup)
{
    if (rollup)
        encoder_add(packer->rollups, rollup);
    frame_unref(rollup);
}

/* Fails if the batch is damaged. */
static int add_batch(Packer *packer, const Bytes *block)
{
    int r = decoder_load(packer->decoder, block->items, block->count, NULL);
    if (r == 0 && packer->rollup_decoder)
        r = decoder_load(packer->rollup_decoder, block->items, block->count, NULL);
    while (r >= 0) {
        const Frame *frame;
        r = decoder_next(packer->decoder, &frame, NULL);
        if (r <= 0)
            break;
        encoder_add(packer->full, frame);
        if (packer->rollup_decoder)
            r = decoder_next(packer->rollup_decoder, &frame, NULL);
        if (r > 0)
            add_rollup(packer, rollup_add(packer->rollup, frame));
    }
    return r;
}

/* Adds the first `*count` batches, or as many as memory allows, and leaves that number there. If it fails, the number
 * is that of the batches before the damaged one, and the packer is of no more use. */
static int add_batches(Packer *packer, const PartList *batches, size_t *count)
{
    size_t max_series = SIZE_MAX, wanted = *count;
    for (*count = 0; *count < wanted && encoder_series(packer->full) < max_series; ++*count) {
        int r = add_batch(packer, &batches->items[*count].block);
        if (r < 0)
            return r;
        if (*count == 0)
            max_series = 2 * encoder_series(packer->full) + MAX_NEW_SERIES;
    }
    add_rollup(packer, rollup_finish(packer->rollup));
    names_sort(&packer->used);
    return 0;
}

/* The layout's first batch that stays must have the names that those before it had. */
static void hand_names_on(WriterDb *writer_db, const NameReader *reader, Part next)
{
    if (next.unconverted)
        return;
    SCOPED(names_done) NameTable needed = {0};
    TargetIds ids = {0};
    bool listed = block_list_targets(reader->decompressor, next.block.items, next.block.count, &ids);
    ARRAY_FOREACH (id, ids) {
        const NameEntry *entry = names_find(&reader->names, *id);
        if (entry)
            names_add(&needed, &reader->names, entry);
    }
    free(ids.items);
    SCOPED(bytes_done) Bytes names = names_encode(listed ? &needed : &reader->names, writer_db->compressor);
    next.names = names;
    batch_write(&writer_db->db, &next);
}

/* Replaces the first `count` batches. Without a packer, the chunk only says that their time is lost. */
static int write_chunk(WriterDb *writer_db, const PartList *batches, size_t count, const NameReader *reader,
                       Packer *packer, Error *error)
{
    assert(count > 0 && count <= batches->count);
    Db *db = &writer_db->db;
    const Part *last = &batches->items[count - 1];
    Part chunk = {.session = last->session,
                  .position = last->position,
                  .layout = last->layout,
                  .first_ns = batches->items[0].first_ns,
                  .last_ns = last->last_ns,
                  .end_ns = last->end_ns,
                  .clock_ns = last->clock_ns,
                  .damaged = !packer};
    writer_db_begin(writer_db);
    SessionHead head = head_read(db, chunk.session);
    for (size_t i = 0; i < count; i++) {
        db_run(db, "DELETE FROM batches WHERE position = ?", DB_INT(batches->items[i].position));
        db_expect_change(db);
    }
    if (count < batches->count && chunk.layout != 0)
        hand_names_on(writer_db, reader, batches->items[count]);
    Part before = chunk_before(db, &head, chunk.position);
    if (before.position != head.packed)
        db_fail_damaged(db, "the last chunk of session %" PRId64 " is missing", head.id);
    chunk_link(&chunk, &before);
    if (packer) {
        SCOPED(bytes_done) Bytes full = encoder_finish(packer->full, writer_db->compressor);
        SCOPED(bytes_done) Bytes rollups = encoder_finish(packer->rollups, writer_db->compressor);
        chunk_add_block(db, &head, &chunk, BLOCK_FULL, &full);
        chunk_add_block(db, &head, &chunk, BLOCK_ROLLUPS, &rollups);
        chunk_add_names(writer_db, &head, &chunk, &before, &packer->used);
    }
    chunk_write(db, &chunk);
    head.packed = chunk.position;
    head_write(db, &head);
    writer_db_save(writer_db);
    return writer_db_commit(writer_db, error);
}

/* It becomes a chunk without blocks, which expires in its turn, and until then says what time is lost. */
static int give_up_first_batch(WriterDb *writer_db, const PartList *batches, const NameReader *reader, Error *error)
{
    const Part *batch = &batches->items[0];
    writer_db->names_lost = writer_db->position;
    int r = write_chunk(writer_db, batches, 1, reader, NULL, error);
    if (r == 0)
        log_lost_time(batch, "intervals");
    return r;
}

static int pack(WriterDb *writer_db, const BatchRun *run, Error *error)
{
    Db *db = &writer_db->db;
    SessionHead head = head_read(db, run->session);
    SCOPED(parts_done) PartList batches = read_batches(db, &head, run);
    SCOPED(name_reader_done) NameReader reader = {.db = db};
    name_reader_load_batches(&reader, &batches, run->layout);
    int r = db_check(db, error);
    if (r < 0)
        return r;
    assert(batches.count > 0);
    if (run->layout == 0)
        return give_up_first_batch(writer_db, &batches, &reader, error);
    SCOPED(layout_unref) Layout *layout = NULL;
    r = read_layout(db, run->layout, &layout, error);
    if (r < 0)
        return r == -ENOENT ? error_set(error, -EBADMSG, "a batch has lost its layout") : r;

    /* After a damaged batch, the second try takes those before it. */
    for (size_t count = MIN((size_t)run->count, batches.count); count > 0;) {
        SCOPED(packer_done) Packer packer;
        packer_start(&packer, layout, &reader.names);
        r = add_batches(&packer, &batches, &count);
        if (r == 0)
            return write_chunk(writer_db, &batches, count, &reader, &packer, error);
    }
    return give_up_first_batch(writer_db, &batches, &reader, error);
}

int pack_step(WriterDb *writer_db, Error *error)
{
    PackCandidate candidate = find_candidate(writer_db);
    int r = db_check(&writer_db->db, error);
    if (r < 0 || candidate.run.count == 0)
        return r;
    log_debug("packing %" PRId64 " batches of session %" PRId64 ": %" PRId64 " intervals in %" PRId64 " bytes",
              candidate.run.count, candidate.run.session, candidate.run.frames, candidate.run.bytes);
    return pack(writer_db, &candidate.run, error) ?: 1;
}
