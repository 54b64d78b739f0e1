#include "profile/reader.h"

#include "lib/budget.h"
#include "profile/answer.h"
#include "query/damage.h"

#define MAX_SUMS 16384
/* The sums, and their map, which is at most half full. */
#define SUMS_BYTES (MAX_SUMS * (sizeof(ProfileRow) + 2 * sizeof(MapEntry)))

typedef struct {
    ProfileFilter *filter;
    bool timeline;
    const ReplyWriter *reply_writer;
    Answer *answer;
    Error *error;

    SegmentDecoder segment;
    bool names_lost; /* The rest of the segment cannot be read. */
    bool after_lost; /* The last block could not be read. */
    LostTimes lost;
    ARRAY(bool) wanted_threads;
    ARRAY(ProfileRow) sums; /* It never moves, since `by_key` points into it. */
    Map by_key;
    MemoryCharge charge;
} ProfileReader;

static int send_sums(ProfileReader *reader)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < reader->sums.count; i++)
        r = answer_add(reader->answer, &reader->sums.items[i], reader->error);
    reader->sums.count = 0;
    map_done(&reader->by_key);
    return r;
}

static int add_to_sums(ProfileReader *reader, const ProfileRow *row)
{
    uint64_t key = (uint64_t)row->stack << 32 | (row->thread * ROW_KINDS + row->kind);
    ProfileRow *sum = map_get(&reader->by_key, key);
    if (sum && sum->weight <= INT64_MAX - row->weight && sum->count <= UINT32_MAX - row->count) {
        sum->weight += row->weight;
        sum->count += row->count;
        return 0;
    }
    ARRAY_RESERVE(reader->sums, MAX_SUMS);
    map_put(&reader->by_key, key, ARRAY_PUSH(reader->sums, *row));
    return reader->sums.count == MAX_SUMS ? send_sums(reader) : 0;
}

/* It goes out in as many pieces as the filter cuts it into. */
static int add_state(ProfileReader *reader, ProfileRow row, uint32_t pid)
{
    int64_t offset_ns = reader->segment.wall_offset_ns, end_ns = row.monotonic_ns + row.length_ns + offset_ns;
    int r = 0;
    for (TimeRange piece = {row.monotonic_ns + offset_ns, end_ns};
         r == 0 && profile_filter_clip(reader->filter, pid, &piece); piece = (TimeRange){piece.until_ns, end_ns}) {
        row.monotonic_ns = piece.since_ns - offset_ns;
        row.length_ns = piece.until_ns - piece.since_ns;
        r = answer_add(reader->answer, &row, reader->error);
    }
    return r;
}

static int add_row(ProfileReader *reader, const ProfileRow *row)
{
    if (!reader->wanted_threads.items[row->thread])
        return 0;
    uint32_t pid = reader->segment.threads.items[row->thread].pid;
    if (row_is_state(row))
        return reader->timeline ? add_state(reader, *row, pid) : 0;
    int64_t wall_ns = row->monotonic_ns + reader->segment.wall_offset_ns;
    if (!profile_filter_clip(reader->filter, pid, &(TimeRange){wall_ns, wall_ns + 1}))
        return 0;
    return reader->timeline ? answer_add(reader->answer, row, reader->error) : add_to_sums(reader, row);
}

/* Returns whether the decoder now has the block's rows. Later blocks build on its names, but not on its samples. */
static bool load_block(ProfileReader *reader, const ProfileBlock *block)
{
    if (reader->names_lost)
        return false;
    int r = segment_decoder_load(&reader->segment, &(ProfileBlock){.names = block->names}, NULL);
    reader->names_lost = r < 0 || profile_block_is_stand_in(block);
    if (reader->names_lost)
        return false;
    if (block->part == 0)
        answer_begin_segment(reader->answer);
    return segment_decoder_load(&reader->segment, &(ProfileBlock){.samples = block->samples}, NULL) == 0;
}

static void record_lost(ProfileReader *reader, const ProfileBlock *block)
{
    TimeRange asked = profile_filter_range(reader->filter);
    TimeRange range = {MAX(block->first_ns, asked.since_ns), MIN(block->last_ns, asked.until_ns - 1) + 1};
    if (block->samples.count > 0)
        lost_times_add(&reader->lost, range, /* continues */ reader->after_lost);
}

static int visit_block(void *context, const ProfileBlock *block)
{
    ProfileReader *reader = context;
    SegmentDecoder *segment = &reader->segment;
    if (reader->reply_writer->abandoned(reader->reply_writer->context))
        return error_set(reader->error, -EPIPE, "the caller has gone");
    int r = 0;
    if (block->part == 0) {
        r = send_sums(reader);
        segment_decoder_done(segment);
        reader->wanted_threads.count = 0;
        reader->names_lost = false;
    }
    if (r < 0)
        return r;
    bool loaded = load_block(reader, block);
    if (!loaded)
        record_lost(reader, block);
    reader->after_lost = !loaded;
    r = memory_charge_set(&reader->charge, SUMS_BYTES + segment_decoder_memory(segment), reader->error);
    if (r < 0 || !loaded)
        return r;
    answer_add_lost(reader->answer, segment->lost);
    for (size_t i = reader->wanted_threads.count; i < segment->threads.count; i++) {
        int wanted = profile_filter_wants_thread(reader->filter, &segment->threads.items[i], reader->error);
        if (wanted < 0)
            return wanted;
        ARRAY_PUSH(reader->wanted_threads, wanted);
    }
    for (size_t i = 0; r == 0 && i < segment->rows.count; i++)
        r = add_row(reader, &segment->rows.items[i]);
    return r;
}

static void profile_reader_done(ProfileReader *reader)
{
    answer_free(reader->answer);
    memory_charge_done(&reader->charge);
    segment_decoder_done(&reader->segment);
    free(reader->wanted_threads.items);
    free(reader->sums.items);
    map_done(&reader->by_key);
}

DEFINE_SCOPED_VALUE(ProfileReader, profile_reader_done)

int profile_read(Store *store, const SessionRecord *session, ProfileFilter *filter, bool timeline,
                 const ReplyWriter *reply_writer, Error *error)
{
    SCOPED(profile_reader_done)
    ProfileReader reader = {.filter = filter, .timeline = timeline, .reply_writer = reply_writer, .error = error};
    reader.answer = answer_new(reply_writer, session->name, &reader.segment, timeline);
    TimeRange range = profile_filter_range(filter);
    ProfileScan scan = {session->id, range.since_ns, range.until_ns, visit_block, &reader};
    int r = store_scan_profile(store, &scan, error);
    if (r == -ENODATA && !json_get_bool(json_object_get(session->details, "spec"), "profile"))
        return error_set(error, ERROR_UNKNOWN_NAME,
                         "session '%s' has no profile; 'pmuctl record' and 'pmuctl start --profile' take one",
                         session->name);
    if (r < 0 && r != -ENODATA)
        return r;
    SCOPED(note_list_done) NoteList notes = {0};
    lost_times_note(&reader.lost, "samples", "the profile lacks them", &notes);
    r = profile_filter_finish(filter, &notes, error);
    if (r == 0)
        r = send_sums(&reader);
    if (r < 0)
        return r;
    return answer_finish(reader.answer, &notes, error);
}
