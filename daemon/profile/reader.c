#include "profile/reader.h"

#include "lib/budget.h"
#include "lib/text.h"
#include "profile/answer.h"
#include "proto/profile_terms.h"
#include "query/damage.h"

#define MAX_SUMS 16384
/* The sums, and their map, which is at most half full. */
#define SUMS_BYTES (MAX_SUMS * (sizeof(ProfileRow) + 2 * sizeof(MapEntry)))

typedef struct {
    ProfileFilter *filter;
    ProfileParts parts;
    CountedTime counted;
    const ReplyWriter *reply_writer;
    Answer *answer;
    Error *error;

    SegmentDecoder segment;
    bool names_lost; /* The rest of the segment cannot be read. */
    bool after_lost; /* The last block could not be read. */
    bool skipped;    /* The segment's source is not wanted. */
    LostTimes lost;
    ARRAY(ProfileBlock *) held; /* Their samples wait for the segment's end, since a later block may rename frames. */
    size_t held_bytes;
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

static int add_sample(ProfileReader *reader, const ProfileRow *row)
{
    return reader->parts.timeline ? answer_add(reader->answer, row, reader->error) : add_to_sums(reader, row);
}

/* A state or a sleep goes out in as many pieces as the filter cuts it into. */
static int add_stretch(ProfileReader *reader, ProfileRow row, uint32_t pid)
{
    bool is_state = row_is_state(&row);
    int64_t offset_ns = reader->segment.wall_offset_ns;
    int64_t start_ns = offset_ns + row.monotonic_ns - (is_state ? 0 : MIN(row.weight, row.monotonic_ns));
    int64_t end_ns = offset_ns + row.monotonic_ns + (is_state ? row.length_ns : 0);
    int r = 0;
    for (TimeRange piece = {start_ns, end_ns}; r == 0 && profile_filter_clip(reader->filter, pid, &piece);
         piece = (TimeRange){piece.until_ns, end_ns}) {
        if (is_state) {
            row.monotonic_ns = piece.since_ns - offset_ns;
            row.length_ns = piece.until_ns - piece.since_ns;
            r = answer_add(reader->answer, &row, reader->error);
        } else {
            row.monotonic_ns = piece.until_ns - offset_ns;
            row.weight = piece.until_ns - piece.since_ns;
            r = add_sample(reader, &row);
        }
    }
    return r;
}

static int add_row(ProfileReader *reader, const ProfileRow *row)
{
    int64_t wall_ns = row->monotonic_ns + reader->segment.wall_offset_ns;
    if (row_is_on_cpu(row) && counted_time_has(&reader->counted, wall_ns)) {
        SampledTime *sampled = answer_sampled_time(reader->answer);
        sampled->samples += row->count;
        sampled->cpu_weight += row->weight;
    }
    if (!reader->wanted_threads.items[row->thread] || (row_is_state(row) && !reader->parts.timeline))
        return 0;
    uint32_t pid = reader->segment.threads.items[row->thread].pid;
    if (row_is_state(row) || row->kind == ROW_ASLEEP)
        return add_stretch(reader, *row, pid);
    return profile_filter_clip(reader->filter, pid, &(TimeRange){wall_ns, wall_ns + 1}) ? add_sample(reader, row) : 0;
}

/* The part of the block's time that was asked for. It is empty for a block that only the CPU share needs. */
static TimeRange asked_part(const ProfileReader *reader, const ProfileBlock *block)
{
    TimeRange asked = profile_filter_range(reader->filter);
    return (TimeRange){MAX(block->first_ns, asked.since_ns), MIN(block->last_ns, asked.until_ns - 1) + 1};
}

static void record_lost(ProfileReader *reader, const ProfileBlock *block)
{
    TimeRange range = asked_part(reader, block);
    if (block->samples.count > 0 && range.since_ns < range.until_ns)
        lost_times_add(&reader->lost, range, /* continues */ reader->after_lost);
    reader->after_lost = true;
}

static int charge_memory(ProfileReader *reader)
{
    return memory_charge_set(&reader->charge,
                             SUMS_BYTES + reader->held_bytes + segment_decoder_memory(&reader->segment), reader->error);
}

/* Later blocks build on a block's names, but not on its samples, so damage to those costs only them. */
static int add_samples(ProfileReader *reader, const ProfileBlock *block)
{
    SegmentDecoder *segment = &reader->segment;
    if (segment_decoder_load(segment, &(ProfileBlock){.samples = block->samples}, NULL) < 0) {
        record_lost(reader, block);
        return 0;
    }
    reader->after_lost = false;
    int r = charge_memory(reader);
    if (r < 0)
        return r;
    TimeRange asked = asked_part(reader, block);
    if (asked.since_ns < asked.until_ns)
        answer_add_lost(reader->answer, segment->lost);
    answer_sampled_time(reader->answer)->lost += segment->lost;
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

static void release_held(ProfileReader *reader)
{
    ARRAY_FOREACH (block, reader->held)
        profile_block_unref(*block);
    reader->held.count = reader->held_bytes = 0;
}

static int add_held(ProfileReader *reader)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < reader->held.count; i++)
        r = add_samples(reader, reader->held.items[i]);
    release_held(reader);
    return r;
}

static int end_segment(ProfileReader *reader)
{
    int r = add_held(reader);
    if (r == 0)
        r = send_sums(reader);
    segment_decoder_done(&reader->segment);
    reader->wanted_threads.count = 0;
    reader->names_lost = reader->skipped = false;
    return r;
}

static void load_names(ProfileReader *reader, const ProfileBlock *block)
{
    int r = segment_decoder_load(&reader->segment, &(ProfileBlock){.names = block->names}, NULL);
    reader->names_lost = r < 0 || profile_block_is_stand_in(block);
    if (reader->names_lost || block->part > 0)
        return;
    reader->skipped = !reader->parts.sleeps && text_equal(reader->segment.source.name, SOURCE_SLEEP);
    if (!reader->skipped)
        answer_begin_segment(reader->answer);
}

static int visit_block(void *context, const ProfileBlock *block)
{
    ProfileReader *reader = context;
    if (reader->reply_writer->abandoned(reader->reply_writer->context))
        return error_set(reader->error, -EPIPE, "the caller has gone");
    int r = block->part == 0 ? end_segment(reader) : 0;
    if (r == 0 && !reader->skipped && !reader->names_lost)
        load_names(reader, block);
    if (r < 0 || reader->skipped)
        return r;
    if (reader->names_lost) {
        r = add_held(reader);
        record_lost(reader, block);
        return r;
    }
    if (!reader->segment.may_rename)
        return add_samples(reader, block);
    if (block->samples.count > 0) {
        ARRAY_PUSH(reader->held, profile_block_ref((ProfileBlock *)block));
        reader->held_bytes += sizeof(*block) + block->names.count + block->samples.count;
    }
    return charge_memory(reader);
}

static void profile_reader_done(ProfileReader *reader)
{
    answer_free(reader->answer);
    release_held(reader);
    free(reader->held.items);
    counted_time_done(&reader->counted);
    memory_charge_done(&reader->charge);
    segment_decoder_done(&reader->segment);
    free(reader->wanted_threads.items);
    free(reader->sums.items);
    map_done(&reader->by_key);
}

DEFINE_SCOPED_VALUE(ProfileReader, profile_reader_done)

int profile_read(Store *store, const SessionRecord *session, ProfileFilter *filter, ProfileParts parts,
                 const ReplyWriter *reply_writer, Error *error)
{
    SCOPED(profile_reader_done)
    ProfileReader reader = {.filter = filter, .parts = parts, .reply_writer = reply_writer, .error = error};
    int r = counted_time_read(store, session, filter, &reader.counted, error);
    if (r < 0)
        return r;
    reader.answer = answer_new(reply_writer, session->name, &reader.segment, &reader.counted, parts.timeline);
    TimeRange range = profile_filter_range(filter);
    ARRAY_FOREACH (time, reader.counted.times)
        range = (TimeRange){MIN(range.since_ns, time->since_ns), MAX(range.until_ns, time->until_ns)};
    ProfileScan scan = {session->id, range.since_ns, range.until_ns, visit_block, &reader};
    r = store_scan_profile(store, &scan, error);
    if (r == -ENODATA && !json_get_bool(json_object_get(session->details, "spec"), "profile"))
        return error_set(error, ERROR_UNKNOWN_NAME,
                         "session '%s' has no profile; 'pmuctl record' and 'pmuctl start --profile' take one",
                         session->name);
    if (r < 0 && r != -ENODATA)
        return r;
    r = end_segment(&reader);
    if (r < 0)
        return r;
    SCOPED(note_list_done) NoteList notes = {0};
    lost_times_note(&reader.lost, "samples", "the profile lacks them", &notes);
    r = profile_filter_finish(filter, &notes, error);
    if (r < 0)
        return r;
    return answer_finish(reader.answer, &notes, error);
}
