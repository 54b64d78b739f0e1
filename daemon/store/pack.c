#include <inttypes.h>

#include "lib/log.h"
#include "lib/timestamp.h"
#include "store/decoder.h"
#include "store/encoder.h"
#include "store/format.h"
#include "store/maintenance.h"
#include "store/read_tables.h"
#include "store/rollup.h"

/* Longer chunks would be little smaller, and a scan has to read the batches that wait one by one. */
#define ENOUGH_FRAMES 256
#define ENOUGH_NS (4 * NS_PER_MINUTE)
/* Each series takes memory while it is packed, and cgroups that come and go bring new ones. */
#define MAX_NEW_SERIES 4096

/* Consecutive batches of one session. */
typedef struct {
    int64_t session, layout, first_position, position;
    int64_t first_ns, last_ns, end_ns, clock_ns;
    int64_t bytes, frames, count;
} Run;

typedef struct {
    Run run;
    int64_t first_clock_ns;
    bool live;
} PackCandidate;

typedef struct {
    Decoder *decoder;
    Encoder *full, *rollups;
    Rollup *rollup;
    Bytes bad_block;
} Packer;

int64_t pack_size(const WriterDb *writer_db)
{
    return MIN(writer_db_step_bytes(writer_db), 192 << 10);
}

#define BATCH_COLUMNS "session, layout, position, first_ns, last_ns, end_ns, clock_ns, length(block), frames"

static Run run_of(sqlite3_stmt *row)
{
    return (Run){
        .session = sqlite3_column_int64(row, 0),
        .layout = sqlite3_column_int64(row, 1),
        .first_position = sqlite3_column_int64(row, 2),
        .position = sqlite3_column_int64(row, 2),
        .first_ns = sqlite3_column_int64(row, 3),
        .last_ns = sqlite3_column_int64(row, 4),
        .end_ns = sqlite3_column_int64(row, 5),
        .clock_ns = sqlite3_column_int64(row, 6),
        .bytes = sqlite3_column_int64(row, 7),
        .frames = sqlite3_column_int64(row, 8),
        .count = 1,
    };
}

static void run_extend(Run *run, Run next)
{
    if (run->count > 0) {
        next.first_position = run->first_position;
        next.first_ns = run->first_ns;
        next.bytes += run->bytes;
        next.frames += run->frames;
        next.count += run->count;
    }
    *run = next;
}

/* Chunks end with a minute where they can, so that the minute has one rollup. */
static bool run_ends_before(const WriterDb *writer_db, const Run *run, const Run *next)
{
    if (next->layout != run->layout || next->first_ns < run->last_ns ||
        (uint64_t)next->last_ns - (uint64_t)run->first_ns >= CHUNK_MAX_SPAN_NS)
        return true;
    if (minute_of(next->first_ns) == minute_of(run->last_ns))
        return run->bytes >= writer_db_step_bytes(writer_db);
    return run->bytes >= pack_size(writer_db) ||
           (run->frames >= ENOUGH_FRAMES && next->first_ns - run->first_ns >= ENOUGH_NS);
}

/* The first run that is complete, or that no more batches are worth waiting for. Its count is 0 if there is none. */
static PackCandidate find_candidate(WriterDb *writer_db)
{
    SCOPED(map_done) Map open = {0}; /* By session. */
    PackCandidate found = {0};
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row =
        db_query(&writer_db->db, "SELECT " BATCH_COLUMNS ", state IN ('running', 'paused') FROM batches "
                                 "CROSS JOIN sessions ON id = session WHERE name IS NOT NULL ORDER BY position");
    while (found.run.count == 0 && db_next(&writer_db->db, row)) {
        Run batch = run_of(row);
        PackCandidate *candidate = map_get(&open, batch.session);
        if (!candidate)
            map_put(
                &open, batch.session,
                xmemdup(&(PackCandidate){batch, batch.clock_ns, sqlite3_column_int(row, 9)}, sizeof(PackCandidate)));
        else if (run_ends_before(writer_db, &candidate->run, &batch))
            found = *candidate;
        else
            run_extend(&candidate->run, batch);
    }
    /* Only chunks expire, so batches must not wait for a large part of the retention. */
    int64_t overdue_ns = writer_db_clock(writer_db) - MIN(2 * CHUNK_MAX_SPAN_NS, writer_db->retention.full_ns / 4);
    MAP_FOREACH (entry, &open) {
        SCOPED(free) PackCandidate *candidate = entry->value;
        if (found.run.count == 0 && (!candidate->live || candidate->first_clock_ns < overdue_ns))
            found = *candidate;
    }
    return found;
}

/* Packing needs nothing of a target but its id. */
static int bare_target(void *context, uint32_t id, Target **ret, Error *error)
{
    (void)context;
    (void)error;
    *ret = target_new(TARGET_MACHINE, "");
    (*ret)->id = id;
    return 0;
}

static void packer_done(Packer *packer)
{
    decoder_free(packer->decoder);
    encoder_free(packer->full);
    encoder_free(packer->rollups);
    rollup_free(packer->rollup);
    bytes_done(&packer->bad_block);
}
DEFINE_SCOPED_VALUE(Packer, packer_done)

static void add_rollup(Packer *packer, Frame *rollup)
{
    if (rollup)
        encoder_add(packer->rollups, rollup);
    frame_unref(rollup);
}

static int add_batch(Packer *packer, const void *block, size_t size, Error *error)
{
    const Frame *frame;
    int r = decoder_load(packer->decoder, block, size, error);
    while (r >= 0 && (r = decoder_next(packer->decoder, &frame, error)) > 0) {
        encoder_add(packer->full, frame);
        add_rollup(packer, rollup_add(packer->rollup, frame));
    }
    return r;
}

/* Adds the run's batches, or as many as memory allows, and leaves in `run` those that it took. With
 * ERROR_BAD_BLOCK, `run` is the batches before the damaged one, or that one if it is the first. */
static int add_batches(Db *db, Packer *packer, Run *run, Error *error)
{
    SCOPED(sqlite3_reset)
    sqlite3_stmt *row = db_query(
        db,
        "SELECT " BATCH_COLUMNS ", block FROM batches WHERE position BETWEEN ? AND ? AND session = ? ORDER BY position",
        DB_INT(run->first_position), DB_INT(run->position), DB_INT(run->session));
    *run = (Run){0};
    size_t max_series = SIZE_MAX;
    while (encoder_series(packer->full) < max_series && db_next(db, row)) {
        const void *block = sqlite3_column_blob(row, 9);
        size_t size = sqlite3_column_bytes(row, 9);
        if (add_batch(packer, block, size, error) < 0) {
            if (run->count == 0) {
                *run = run_of(row);
                bytes_append(&packer->bad_block, size ? block : "", MAX(size, 1));
            }
            return ERROR_BAD_BLOCK;
        }
        run_extend(run, run_of(row));
        if (run->count == 1)
            max_series = 2 * encoder_series(packer->full) + MAX_NEW_SERIES;
    }
    add_rollup(packer, rollup_finish(packer->rollup));
    return db_check(db, error);
}

static int replace_batches(WriterDb *writer_db, const Run *run, const Bytes *full, const Bytes *rollups, Error *error)
{
    Db *db = &writer_db->db;
    writer_db_begin(writer_db);
    db_run(db, "DELETE FROM batches WHERE position BETWEEN ? AND ? AND session = ?", DB_INT(run->first_position),
           DB_INT(run->position), DB_INT(run->session));
    db_expect_change(db);
    db_run(db, "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(run->session), DB_INT(run->position),
           DB_INT(run->layout), DB_INT(run->first_ns), DB_INT(run->last_ns), DB_INT(run->end_ns), DB_INT(run->clock_ns),
           DB_INT(full->count), DB_INT(rollups->count));
    db_run(db, "INSERT INTO full_blocks VALUES (?, ?)", DB_INT(run->position), DB_BLOB(full->items, full->count));
    db_run(db, "INSERT INTO rollup_blocks VALUES (?, ?)", DB_INT(run->position),
           DB_BLOB(rollups->items, rollups->count));
    writer_db_account(writer_db, run->session, full->count, rollups->count, 0);
    writer_db_save(writer_db);
    return db_commit(db, error);
}

/* It becomes a chunk as it is, so that it expires in its turn, and until then a query of its time says what is lost. */
static int keep_bad_batch(WriterDb *writer_db, const Run *run, const Bytes *block, Error *error)
{
    int r = replace_batches(writer_db, run, block, block, error);
    if (r == 0)
        log_warning("the intervals of session %" PRId64 " from %s to %s are damaged in the store", run->session,
                    timestamp_format(run->first_ns).text, timestamp_format(run->last_ns).text);
    return r;
}

static int pack(WriterDb *writer_db, Run *run, Error *error)
{
    SCOPED(layout_unref) Layout *layout = NULL;
    int r = read_layout(&writer_db->db, run->layout, &layout, error);
    if (r < 0)
        return r == -ENOENT ? error_set(error, -EBADMSG, "a batch has lost its layout") : r;
    BlockKey key = {.find_target = bare_target, .layout = layout};
    memset(&key.columns, 0xff, sizeof(key.columns));
    SCOPED(packer_done)
    Packer packer = {.decoder = decoder_new(&key),
                     .full = encoder_new(/* rollups */ false),
                     .rollups = encoder_new(/* rollups */ true),
                     .rollup = rollup_new()};
    r = add_batches(&writer_db->db, &packer, run, error);
    if (packer.bad_block.count > 0)
        return keep_bad_batch(writer_db, run, &packer.bad_block, error);
    if (r < 0)
        return r;
    SCOPED(bytes_done) Bytes full = encoder_finish(packer.full, writer_db->compressor);
    SCOPED(bytes_done) Bytes rollups = encoder_finish(packer.rollups, writer_db->compressor);
    return replace_batches(writer_db, run, &full, &rollups, error);
}

int pack_step(WriterDb *writer_db, Error *error)
{
    PackCandidate candidate = find_candidate(writer_db);
    int r = db_check(&writer_db->db, error);
    if (r < 0 || candidate.run.count == 0)
        return r;
    r = pack(writer_db, &candidate.run, error);
    if (r == ERROR_BAD_BLOCK)
        r = pack(writer_db, &candidate.run, error);
    return r ?: 1;
}
