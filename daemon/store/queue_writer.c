#include "store/queue_writer.h"

#include <inttypes.h>

#include "lib/log.h"
#include "store/encoder.h"
#include "store/segments.h"

/* What the store has of a layout. */
typedef struct {
    int64_t id; /* 0 until it is written. */
    Roster *roster;
    int64_t position; /* Of its last batch. */
} Written;

/* The frames of one layout. */
typedef struct {
    int64_t session;
    Layout *layout;
    Written written, committed;
    bool ended;

    /* The batch under way. Its frames lie in one minute and their midpoints never fall. */
    Encoder *encoder;
    int64_t first_ns, last_ns, end_ns;
    int64_t frames, samples;
} LayoutStream;

struct QueueWriter {
    WriterDb *writer_db;
    ARRAY(LayoutStream) streams;
    int64_t added_bytes;
    bool state_due; /* A position went to something else than a batch, where the next start would not find it. */
};

QueueWriter *queue_writer_new(WriterDb *writer_db)
{
    QueueWriter *queue_writer = xcalloc(1, sizeof(*queue_writer));
    queue_writer->writer_db = writer_db;
    return queue_writer;
}

static void written_set(Written *written, Written value)
{
    if (value.roster)
        roster_ref(value.roster);
    roster_unref(written->roster);
    *written = value;
}

static void layout_stream_done(LayoutStream *stream)
{
    layout_unref(stream->layout);
    roster_unref(stream->written.roster);
    roster_unref(stream->committed.roster);
}

void queue_writer_free(QueueWriter *queue_writer)
{
    if (!queue_writer)
        return;
    ARRAY_FOREACH (stream, queue_writer->streams)
        layout_stream_done(stream);
    free(queue_writer->streams.items);
    free(queue_writer);
}

void queue_writer_start_over(QueueWriter *queue_writer)
{
    ARRAY_FOREACH (stream, queue_writer->streams) {
        written_set(&stream->written, (Written){0});
        written_set(&stream->committed, (Written){0});
    }
}

static char *json_line(const json_t *json)
{
    return json ? json_dumps(json, JSON_COMPACT) : NULL;
}

static void account(QueueWriter *queue_writer, int64_t session, int64_t bytes)
{
    writer_db_account(queue_writer->writer_db, session, 0, 0, bytes);
    queue_writer->added_bytes += bytes;
}

/* It stays unwritten if its session has been deleted. */
static void write_layout(QueueWriter *queue_writer, LayoutStream *stream)
{
    WriterDb *writer_db = queue_writer->writer_db;
    if (!db_run(&writer_db->db, "SELECT name IS NOT NULL FROM sessions WHERE id = ?", DB_INT(stream->session)))
        return;
    SCOPED(json_decref) json_t *json = layout_to_json(stream->layout);
    SCOPED(free) char *text = json_line(json);
    /* Readers would take the whole store for corrupt. */
    SCOPED(layout_unref) Layout *read_back = NULL;
    if (!text || layout_from_json(json, &read_back, NULL) < 0) {
        log_error("the layout of session %" PRId64 " is not valid, so its intervals are not stored", stream->session);
        return;
    }
    stream->written.id = ++writer_db->position;
    queue_writer->state_due = true;
    db_run(&writer_db->db, "INSERT INTO layouts VALUES (?, ?, ?)", DB_INT(stream->written.id), DB_INT(stream->session),
           DB_TEXT(text));
    account(queue_writer, stream->session, writer_db_row_bytes(writer_db, strlen(text)));
}

/* Returns about how many bytes that takes, with its place in the index. */
static size_t write_target(WriterDb *writer_db, const LayoutStream *stream, const Target *target)
{
    uint8_t columns[LAYOUT_MAX_COLUMNS / 8] = {0};
    size_t size = 0;
    for (size_t column = 0; column < stream->layout->columns.count; column++) {
        if (columns_have(&target->columns, column)) {
            columns[column / 8] |= 1 << column % 8;
            size = column / 8 + 1;
        }
    }
    const CpuPlace *at = &target->place;
    bool placed = target->kind == TARGET_CPU || target->kind == TARGET_BOX;
    SCOPED(free)
    char *place = placed ? xasprintf("[%d,%d,%d,%d,%d]", at->cpu, at->core, at->die, at->socket, at->node) : NULL;
    SCOPED(json_decref) json_t *names = target->aliases.count ? json_from_strings(&target->aliases) : NULL;
    SCOPED(free) char *aliases = json_line(names);
    db_run(&writer_db->db,
           "INSERT INTO targets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL) "
           "ON CONFLICT DO UPDATE SET label = excluded.label, aliases = excluded.aliases, gone = NULL",
           DB_INT(stream->written.id), DB_INT(target->id), DB_INT(target->kind), DB_TEXT(target->name),
           DB_TEXT(target->label), DB_TEXT(aliases), DB_INT_IF(target->kind == TARGET_CGROUP, target->key),
           DB_TEXT(place), DB_INT(target->intermittent), DB_BLOB(columns, size), DB_INT(stream->written.position));
    size_t name = strlen(target->name), others = strlen(target->label ?: "") + strlen(aliases ?: "");
    return writer_db_row_bytes(writer_db, name + others) + writer_db_row_bytes(writer_db, name);
}

/* `previous` is the position of the batch that has the frame before. */
static void write_roster(QueueWriter *queue_writer, LayoutStream *stream, Roster *roster, int64_t previous)
{
    WriterDb *writer_db = queue_writer->writer_db;
    const Roster *old = stream->written.roster;
    size_t old_count = old ? old->count : 0, bytes = 0;
    for (size_t i = 0, j = 0; i < old_count || j < roster->count;) {
        uint64_t before = i < old_count ? old->targets[i]->id : UINT64_MAX;
        uint64_t now = j < roster->count ? roster->targets[j]->id : UINT64_MAX;
        if (before < now)
            db_run(&writer_db->db, "UPDATE targets SET gone = ? WHERE layout = ? AND id = ?", DB_INT(previous),
                   DB_INT(stream->written.id), DB_INT(before));
        else if (now < before || old->targets[i] != roster->targets[j])
            bytes += write_target(writer_db, stream, roster->targets[j]);
        i += before <= now;
        j += now <= before;
    }
    if (bytes > 0)
        account(queue_writer, stream->session, bytes);
    roster_unref(EXCHANGE(stream->written.roster, roster_ref(roster)));
}

static void end_batch(QueueWriter *queue_writer, LayoutStream *stream)
{
    SCOPED(encoder_free) Encoder *encoder = STEAL(stream->encoder);
    if (!encoder)
        return;
    WriterDb *writer_db = queue_writer->writer_db;
    SCOPED(bytes_done) Bytes block = encoder_finish(encoder, writer_db->compressor);
    db_run(&writer_db->db, "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(stream->written.position),
           DB_INT(stream->session), DB_INT(stream->written.id), DB_INT(stream->first_ns), DB_INT(stream->last_ns),
           DB_INT(stream->end_ns), DB_INT(writer_db_clock(writer_db)), DB_INT(stream->frames),
           DB_BLOB(block.items, block.count));
    queue_writer->added_bytes += block.count;
}

/* Ends the batches of a session, except one, so that positions follow the order of its frames. */
static void end_batches(QueueWriter *queue_writer, int64_t session, const LayoutStream *except)
{
    ARRAY_FOREACH (stream, queue_writer->streams)
        if (stream->session == session && stream != except)
            end_batch(queue_writer, stream);
}

static LayoutStream *find_stream(QueueWriter *queue_writer, int64_t session, Layout *layout)
{
    LayoutStream *found = NULL;
    ARRAY_FOREACH (stream, queue_writer->streams)
        if (stream->session == session && stream->layout == layout)
            found = stream;
    found =
        found ?: ARRAY_PUSH(queue_writer->streams, (LayoutStream){.session = session, .layout = layout_ref(layout)});
    if (found->written.id == 0)
        write_layout(queue_writer, found);
    return found;
}

static void write_frame(QueueWriter *queue_writer, int64_t session, const Frame *frame)
{
    WriterDb *writer_db = queue_writer->writer_db;
    LayoutStream *stream = find_stream(queue_writer, session, frame->layout);
    if (stream->written.id == 0)
        return;
    end_batches(queue_writer, session, stream);
    int64_t midpoint = frame_midpoint(frame);
    if (midpoint < stream->last_ns || minute_of(midpoint) != minute_of(stream->last_ns) ||
        stream->samples > writer_db_step_bytes(writer_db) / 8)
        end_batch(queue_writer, stream);

    int64_t previous = stream->written.position;
    if (!stream->encoder) {
        stream->encoder = encoder_new(/* rollups */ false);
        stream->written.position = ++writer_db->position;
        stream->first_ns = midpoint;
        stream->frames = stream->samples = 0;
    }
    if (frame->roster != stream->written.roster)
        write_roster(queue_writer, stream, frame->roster, previous);
    encoder_add(stream->encoder, frame);
    stream->last_ns = midpoint;
    stream->end_ns = frame->wall_ns;
    stream->frames++;
    stream->samples += frame->samples.count;
}

static void write_mark(QueueWriter *queue_writer, int64_t session, const Mark *mark)
{
    WriterDb *writer_db = queue_writer->writer_db;
    db_run(&writer_db->db,
           "INSERT INTO marks SELECT id, ?2, ?3, ?4, ?5 FROM sessions WHERE id = ?1 AND name IS NOT NULL",
           DB_INT(session), DB_INT(++writer_db->position), DB_INT(mark->wall_ns), DB_INT(mark->monotonic_ns),
           DB_TEXT(mark->text));
    account(queue_writer, session, writer_db_row_bytes(writer_db, strlen(mark->text)));
    queue_writer->state_due = true;
}

static void set_ended(QueueWriter *queue_writer, int64_t session, bool ended)
{
    ARRAY_FOREACH (stream, queue_writer->streams)
        if (stream->session == session)
            stream->ended = ended;
}

static void write_session(QueueWriter *queue_writer, const SessionRecord *record)
{
    Db *db = &queue_writer->writer_db->db;
    SCOPED(free) char *details = json_line(record->details);
    int64_t size = strlen(details ?: "");
    /* 1 more than its details took, or 0 if it is new. */
    int64_t before = db_run(db, "SELECT 1 + ifnull(length(CAST(details AS BLOB)), 0) FROM sessions WHERE id = ?",
                            DB_INT(record->id));
    db_run(
        db,
        "INSERT INTO sessions (id, name, owner, standing, state, reason, started_ns, ended_ns, details) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE "
        "SET (name, owner, standing, state, reason, started_ns, ended_ns, details) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
        DB_INT(record->id), DB_TEXT(record->name), DB_INT(record->owner), DB_INT(record->standing),
        DB_TEXT(session_state_names[record->state]), DB_TEXT(record->reason), DB_INT(record->started_ns),
        DB_INT_IF(record->ended_ns != 0, record->ended_ns), DB_TEXT(details));
    account(queue_writer, record->id,
            writer_db_row_bytes(queue_writer->writer_db, size) -
                (before ? writer_db_row_bytes(queue_writer->writer_db, before - 1) : 0));
    db_run(db, "UPDATE state SET last_session = ?1 WHERE last_session < ?1", DB_INT(record->id));
    set_ended(queue_writer, record->id, !session_is_live(record->state));
}

/* Without a name it is gone for every reader. Maintenance removes its data in steps. */
static void write_deletion(QueueWriter *queue_writer, int64_t session)
{
    db_run(&queue_writer->writer_db->db, "UPDATE sessions SET name = NULL, details = NULL WHERE id = ?",
           DB_INT(session));
    set_ended(queue_writer, session, true);
}

static void write_item(QueueWriter *queue_writer, const Item *item)
{
    switch (item->kind) {
    case ITEM_FRAME:
        write_frame(queue_writer, item->session, item->frame);
        break;
    case ITEM_LAYOUT:
        find_stream(queue_writer, item->session, item->layout);
        break;
    case ITEM_MARK:
        write_mark(queue_writer, item->session, item->mark);
        break;
    case ITEM_PROFILE:
        queue_writer->added_bytes += segment_write(queue_writer->writer_db, item->session, item->profile);
        break;
    case ITEM_SESSION:
        write_session(queue_writer, item->record);
        break;
    case ITEM_DELETION:
        write_deletion(queue_writer, item->session);
        break;
    }
}

static void end_transaction(QueueWriter *queue_writer, bool committed)
{
    size_t kept = 0;
    ARRAY_FOREACH (stream, queue_writer->streams) {
        if (committed)
            written_set(&stream->committed, stream->written);
        else
            written_set(&stream->written, stream->committed);
        /* No frame can come for a layout that nobody else holds. */
        if (committed && (stream->ended || stream->written.id == 0 || stream->layout->references == 1))
            layout_stream_done(stream);
        else
            queue_writer->streams.items[kept++] = *stream;
    }
    queue_writer->streams.count = kept;
}

int64_t queue_writer_write(QueueWriter *queue_writer, const Queue *queue, Error *error)
{
    WriterDb *writer_db = queue_writer->writer_db;
    queue_writer->added_bytes = 0;
    queue_writer->state_due = queue->items.count == 0; /* To find out whether writing works. */
    writer_db_begin(writer_db);
    ARRAY_FOREACH (item, queue->items)
        write_item(queue_writer, item);
    ARRAY_FOREACH (stream, queue_writer->streams) {
        end_batch(queue_writer, stream);
        if (stream->written.id == 0)
            write_layout(queue_writer, stream);
    }
    if (queue_writer->state_due)
        writer_db_save(writer_db);
    int r = db_commit(&writer_db->db, error);
    end_transaction(queue_writer, r == 0);
    return r < 0 ? r : MAX(queue_writer->added_bytes, 0);
}
