#include "store/queue_writer.h"

#include <inttypes.h>

#include "lib/log.h"
#include "store/encoder.h"
#include "store/names.h"
#include "store/parts.h"
#include "store/segments.h"
#include "store/session_rows.h"

/* What the store has of a layout. */
typedef struct {
    int64_t id; /* 0 until it is written. */
    Roster *roster;
    KindSet kinds;    /* Of that roster. */
    int64_t position; /* Of its last batch. */
} WrittenLayout;

/* The frames of one layout. */
typedef struct {
    int64_t session;
    Layout *layout;
    WrittenLayout written, committed;
    bool ended;

    /* The batch under way. Its frames lie in one minute and their midpoints never fall. */
    Encoder *encoder;
    Part batch;
    int64_t samples;
    int64_t follows;      /* The position of the layout's batch before it, or 0. */
    Roster *first_roster; /* That of its first frame. */
    NameTable new_names;  /* The targets that have joined or changed since the batch before. */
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

static void written_set(WrittenLayout *written, WrittenLayout value)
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
        written_set(&stream->written, (WrittenLayout){0});
        written_set(&stream->committed, (WrittenLayout){0});
    }
}

static void add_other_bytes(QueueWriter *queue_writer, SessionHead *head, const char *text)
{
    int64_t bytes = writer_db_row_bytes(queue_writer->writer_db, strlen(text));
    head->other_bytes += bytes;
    queue_writer->added_bytes += bytes;
}

static bool takes_data(const SessionHead *head)
{
    return head->id != 0 && !head->deleted;
}

/* It stays unwritten if its session has been deleted. */
static void write_layout(QueueWriter *queue_writer, LayoutStream *stream)
{
    WriterDb *writer_db = queue_writer->writer_db;
    SessionHead head = head_read(&writer_db->db, stream->session);
    if (!takes_data(&head))
        return;
    SCOPED(json_decref) json_t *json = layout_to_json(stream->layout);
    SCOPED(free) char *text = json_dumps(json, JSON_COMPACT);
    /* Readers would take the whole store for corrupt. */
    SCOPED(layout_unref) Layout *read_back = NULL;
    int r = layout_from_json(json, &read_back, NULL);
    if (!text || r < 0) {
        log_error("the layout of session %" PRId64 " is not valid, so its intervals are not stored", stream->session);
        return;
    }
    stream->written.id = ++writer_db->position;
    queue_writer->state_due = true;
    row_insert(&writer_db->db, "INSERT INTO layouts VALUES (?, ?, ?, ?)", DB_INT(stream->written.id),
               DB_INT(stream->session), DB_TEXT(text));
    head.layouts++;
    add_other_bytes(queue_writer, &head, text);
    head_write(&writer_db->db, &head);
}

static void note_roster(LayoutStream *stream, Roster *roster)
{
    const Roster *old = stream->written.roster;
    stream->written.kinds = 0;
    for (size_t i = 0, j = 0; j < roster->count; j++) {
        const Target *target = roster->targets[j];
        while (old && i < old->count && old->targets[i]->id < target->id)
            i++;
        if (!old || i == old->count || old->targets[i] != target)
            names_add_target(&stream->new_names, target);
        stream->written.kinds |= kind_bit(target->kind);
    }
    roster_unref(EXCHANGE(stream->written.roster, roster_ref(roster)));
}

/* A batch has only the names that the layout's earlier batches lack. Once those are packed, it needs them all. */
static Bytes encode_names(WriterDb *writer_db, const LayoutStream *stream, const SessionHead *head)
{
    SCOPED(names_done) NameTable names = {0};
    if (stream->follows <= MAX(head->packed, writer_db->names_lost))
        for (size_t i = 0; i < stream->first_roster->count; i++)
            names_add_target(&names, stream->first_roster->targets[i]);
    ARRAY_FOREACH (entry, stream->new_names.entries)
        names_add(&names, &stream->new_names, entry);
    names_sort(&names);
    return names.entries.count > 0 ? names_encode(&names, writer_db->compressor) : (Bytes){0};
}

static void write_batch(QueueWriter *queue_writer, LayoutStream *stream)
{
    WriterDb *writer_db = queue_writer->writer_db;
    SessionHead head = head_read(&writer_db->db, stream->session);
    if (!takes_data(&head))
        return;
    SCOPED(bytes_done) Bytes block = encoder_finish(stream->encoder, writer_db->compressor);
    SCOPED(bytes_done) Bytes names = encode_names(writer_db, stream, &head);
    Part batch = stream->batch;
    batch.previous = head.stored;
    batch.clock_ns = writer_db_clock(writer_db);
    batch.block = block;
    batch.names = names;
    if (batch.position <= batch.previous)
        db_fail_damaged(&writer_db->db, "the last batches of session %" PRId64 " are missing", head.id);
    batch_write(&writer_db->db, &batch);
    head.stored = batch.position;
    head.stored_ns = batch.last_ns;
    head_write(&writer_db->db, &head);
    queue_writer->added_bytes += block.count + names.count;
}

static void end_batch(QueueWriter *queue_writer, LayoutStream *stream)
{
    if (!stream->encoder)
        return;
    write_batch(queue_writer, stream);
    encoder_free(STEAL(stream->encoder));
    roster_unref(STEAL(stream->first_roster));
    names_done(&stream->new_names);
}

static void begin_batch(WriterDb *writer_db, LayoutStream *stream, const Frame *frame)
{
    stream->encoder = encoder_new(/* rollups */ false);
    stream->follows = EXCHANGE(stream->written.position, ++writer_db->position);
    stream->first_roster = roster_ref(frame->roster);
    stream->samples = 0;
    stream->batch = (Part){.is_batch = true,
                           .session = stream->session,
                           .position = stream->written.position,
                           .layout = stream->written.id,
                           .first_ns = frame_midpoint(frame)};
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
    if (!found)
        found = ARRAY_PUSH(queue_writer->streams, (LayoutStream){.session = session, .layout = layout_ref(layout)});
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
    Part *batch = &stream->batch;
    if (midpoint < batch->last_ns || minute_of(midpoint) != minute_of(batch->last_ns) ||
        8 * stream->samples + (int64_t)stream->new_names.bytes.count > writer_db_step_bytes(writer_db))
        end_batch(queue_writer, stream);

    if (!stream->encoder)
        begin_batch(writer_db, stream, frame);
    if (frame->roster != stream->written.roster)
        note_roster(stream, frame->roster);
    encoder_add(stream->encoder, frame);
    batch->kinds |= stream->written.kinds;
    batch->last_ns = midpoint;
    batch->end_ns = frame->wall_ns;
    batch->frames++;
    stream->samples += frame->samples.count;
}

static void write_mark(QueueWriter *queue_writer, int64_t session, const Mark *mark)
{
    WriterDb *writer_db = queue_writer->writer_db;
    SessionHead head = head_read(&writer_db->db, session);
    if (!takes_data(&head))
        return;
    SCOPED(free) char *details = json_dumps(mark->details, JSON_COMPACT);
    writer_db->position++;
    row_insert(&writer_db->db, "INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(session),
               DB_INT(writer_db->position), DB_INT(mark->wall_ns), DB_INT(mark->monotonic_ns), DB_TEXT(mark->text),
               DB_INT(mark->kind), DB_TEXT(details));
    head.marks++;
    add_other_bytes(queue_writer, &head, mark->text);
    if (details)
        add_other_bytes(queue_writer, &head, details);
    head_write(&writer_db->db, &head);
    queue_writer->state_due = true;
}

static void set_ended(QueueWriter *queue_writer, int64_t session, bool ended)
{
    ARRAY_FOREACH (stream, queue_writer->streams)
        if (stream->session == session)
            stream->ended = ended;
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
        queue_writer->added_bytes += session_row_write(queue_writer->writer_db, item->record);
        set_ended(queue_writer, item->session, !session_is_live(item->record->state));
        break;
    case ITEM_DELETION:
        session_row_delete(&queue_writer->writer_db->db, item->session);
        set_ended(queue_writer, item->session, true);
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
    int r = writer_db_commit(writer_db, error);
    end_transaction(queue_writer, r == 0);
    return r < 0 ? r : MAX(queue_writer->added_bytes, 0);
}

int queue_writer_delete(QueueWriter *queue_writer, const Queue *queue, Error *error)
{
    WriterDb *writer_db = queue_writer->writer_db;
    writer_db_begin(writer_db);
    ARRAY_FOREACH (item, queue->items)
        if (item->kind == ITEM_DELETION)
            session_row_delete(&writer_db->db, item->session);
    return writer_db_commit(writer_db, error);
}
