#include "profile/import.h"

#include "lib/clock.h"
#include "lib/nearest.h"
#include "profile/codec.h"
#include "proto/terms.h"

#define MAX_ITEMS 65536
#define MAX_WEIGHT (INT64_C(1) << 50)
#define CATEGORIES "cinwg"

typedef ARRAY(uint32_t) IndexMap;

typedef struct {
    SegmentEncoder *encoder;
    IndexMap frames, stacks, threads; /* From the caller's indexes to the segment's numbers. */
    const SessionRecord *record;
    int64_t wall_offset_ns;
} Import;

static void import_done(Import *import)
{
    segment_encoder_free(import->encoder);
    free(import->frames.items);
    free(import->stacks.items);
    free(import->threads.items);
}

DEFINE_SCOPED_VALUE(Import, import_done)

static uint32_t number_at(const IndexMap *numbers, size_t index)
{
    return numbers->items && index < numbers->count ? numbers->items[index] : 0;
}

static bool is_below(const json_t *number, int64_t bound)
{
    return json_is_integer(number) && json_integer_value(number) >= 0 && json_integer_value(number) < bound;
}

static int add_frame(Import *import, json_t *json, Error *error)
{
    json_int_t line = json_get_integer(json, "line");
    StoredProfileFrame frame = {.function = json_get_string(json, "function"),
                                .file = json_get_string(json, "file"),
                                .module = json_get_string(json, "module"),
                                .build_id = json_get_string(json, "build_id")};
    int r = nearest_choose(json_get_string(json, "kind"), frame_kind_names, "kind of frame", error);
    if (r < 0)
        return r;
    frame.kind = r;
    frame.line = line > 0 && line < INT32_MAX ? line : 0;
    ARRAY_PUSH(import->frames, segment_encoder_frame(import->encoder, &frame));
    return 0;
}

static int add_stack(Import *import, json_t *json, Error *error)
{
    if (!json_is_array(json) || json_array_size(json) > PROFILE_MAX_DEPTH)
        return error_set(error, ERROR_USAGE, "a stack is an array of at most %d frames", PROFILE_MAX_DEPTH);
    uint32_t stack = STACK_EMPTY;
    for (size_t i = 0; i < json_array_size(json); i++) {
        const json_t *frame = json_array_get(json, i);
        if (!is_below(frame, import->frames.count))
            return error_set(error, ERROR_USAGE, "a stack must hold only indexes into 'frames'");
        stack = segment_encoder_call(import->encoder, stack, number_at(&import->frames, json_integer_value(frame)));
    }
    ARRAY_PUSH(import->stacks, stack);
    return 0;
}

static int add_thread(Import *import, json_t *json, Error *error)
{
    const json_t *pid = json_object_get(json, "pid"), *tid = json_object_get(json, "tid");
    StoredProfileThread thread = {.command = json_get_string(json, "command"),
                                  .cgroup = json_get_string(json, "cgroup"),
                                  .process = json_get_string(json, "process")};
    if (!is_below(pid, INT32_MAX) || !is_below(tid, INT32_MAX))
        return error_set(error, ERROR_USAGE, "a thread's 'pid' and 'tid' must be process ids");
    if (thread.cgroup && (thread.cgroup[0] != '/' || strlen(thread.cgroup) > MAX_CGROUP_OR_NAME_BYTES))
        return error_set(error, ERROR_USAGE, "a thread's cgroup is a path from the root, of at most %d bytes",
                         MAX_CGROUP_OR_NAME_BYTES);
    thread.pid = json_integer_value(pid);
    thread.tid = json_integer_value(tid);
    ARRAY_PUSH(import->threads, segment_encoder_thread(import->encoder, &thread));
    return 0;
}

static int add_each(Import *import, const json_t *parameters, const char *name, int (*add)(Import *, json_t *, Error *),
                    Error *error)
{
    const json_t *array = json_object_get(parameters, name);
    if (json_array_size(array) > MAX_ITEMS)
        return error_set(error, ERROR_LIMIT, "one call takes at most %d %s", MAX_ITEMS, name);
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(array); i++)
        r = add(import, json_array_get(array, i), error);
    return r;
}

static int check_column(const json_t *samples, const char *name, size_t length, int64_t bound, Error *error)
{
    const json_t *column = json_object_get(samples, name);
    if (!json_is_array(column) || json_array_size(column) != length)
        return error_set(error, ERROR_USAGE, "the samples' '%s' must be an array as long as their 'category'", name);
    for (size_t i = 0; i < length; i++)
        if (!is_below(json_array_get(column, i), bound))
            return error_set(error, ERROR_USAGE, "the '%s' of sample %zu is out of range", name, i);
    return 0;
}

static json_int_t cell(const json_t *samples, const char *name, size_t row)
{
    return json_integer_value(json_array_get(json_object_get(samples, name), row));
}

static bool was_recording(const Import *import, int64_t monotonic_ns)
{
    const SessionRecord *record = import->record;
    if (!session_is_live(record->state) && monotonic_ns > record->ended_ns - import->wall_offset_ns)
        return false;
    const json_t *pauses = json_object_get(record->details, "pauses");
    for (size_t i = 0; i < json_array_size(pauses); i++) {
        const json_t *pause = json_array_get(pauses, i);
        int64_t ended_ns = json_get_integer(pause, "ended_ns");
        if (monotonic_ns >= json_get_integer(pause, "started_ns") - import->wall_offset_ns &&
            (ended_ns == 0 || monotonic_ns < ended_ns - import->wall_offset_ns))
            return false;
    }
    return true;
}

static int add_samples(Import *import, const json_t *samples, Error *error)
{
    const char *categories = json_get_string(samples, "category");
    size_t length = strlen(categories);
    if (length > MAX_ITEMS)
        return error_set(error, ERROR_LIMIT, "one call takes at most %d samples", MAX_ITEMS);
    bool counted = json_object_get(samples, "count");
    int r = check_column(samples, "stack", length, import->stacks.count, error);
    if (r == 0)
        r = check_column(samples, "thread", length, import->threads.count, error);
    if (r == 0)
        r = check_column(samples, "weight", length, MAX_WEIGHT, error);
    if (r == 0)
        r = check_column(samples, "monotonic_ns", length, clock_ns(CLOCK_MONOTONIC) + NS_PER_DAY, error);
    if (r == 0 && counted)
        r = check_column(samples, "count", length, INT32_MAX, error);
    for (size_t i = 0; r == 0 && i < length; i++) {
        static const char letters[] = ROW_LETTERS;
        if (!strchr(CATEGORIES, categories[i]))
            return error_set(error, ERROR_USAGE, "a sample's category is one of the letters " CATEGORIES);
        if (!was_recording(import, cell(samples, "monotonic_ns", i)))
            continue;
        segment_encoder_add(import->encoder,
                            &(ProfileRow){.kind = strchr(letters, categories[i]) - letters,
                                          .thread = number_at(&import->threads, cell(samples, "thread", i)),
                                          .monotonic_ns = cell(samples, "monotonic_ns", i),
                                          .weight = cell(samples, "weight", i),
                                          .stack = number_at(&import->stacks, cell(samples, "stack", i)),
                                          .count = counted ? cell(samples, "count", i) : 1});
    }
    return r;
}

int profile_import(json_t *parameters, const SessionRecord *record, ProfileBlock **ret, Error *error)
{
    int frequency_hz = (int)json_get_integer(parameters, "frequency_hz");
    int lost = (int)json_get_integer(parameters, "lost");
    SCOPED(import_done)
    Import import = {.encoder = segment_encoder_new(&(StoredProfileSource){"python", "ns", MAX(frequency_hz, 0)}),
                     .record = record,
                     .wall_offset_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC)};
    int r = add_each(&import, parameters, "frames", add_frame, error);
    if (r == 0)
        r = add_each(&import, parameters, "stacks", add_stack, error);
    if (r == 0)
        r = add_each(&import, parameters, "threads", add_thread, error);
    if (r == 0)
        r = add_samples(&import, json_object_get(parameters, "samples"), error);
    if (r == 0)
        *ret = segment_encoder_flush(import.encoder, MAX(lost, 0));
    return r;
}
