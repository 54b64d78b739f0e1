/* A gzipped profile.proto, as Go's pprof and continuous profilers read it. Each frame is a location of its own. */
#include "client/formats/gzip.h"
#include "client/formats/profile_export.h"
#include "lib/clock.h"
#include "lib/map.h"
#include "lib/text.h"

/* The numbers of fields, from profile.proto. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum {
    VALUE_TYPE_NAME = 1,
    VALUE_TYPE_UNIT = 2
};
enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT = 2
};
enum {
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINED = 10
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};
enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2
};

/* Numbers texts from 1. */
typedef struct {
    Strings texts;
    Map numbers;
} TextNumbers;

typedef struct {
    const Profile *profile;
    const ProfileSource *source;
    Buffer out;
    TextNumbers strings, mappings, functions;
    bool *frame_written;
} PprofWriter;

static void text_numbers_done(TextNumbers *numbers)
{
    strings_done(&numbers->texts);
    map_done(&numbers->numbers);
}

static void pprof_writer_done(PprofWriter *writer)
{
    buffer_done(&writer->out);
    text_numbers_done(&writer->strings);
    text_numbers_done(&writer->mappings);
    text_numbers_done(&writer->functions);
    free(writer->frame_written);
}
DEFINE_SCOPED_VALUE(PprofWriter, pprof_writer_done)

/* Returns whether the text is new. */
static bool number_text(TextNumbers *numbers, const char *text, uint64_t *ret)
{
    *ret = (uintptr_t)map_get_named(&numbers->numbers, text);
    if (*ret)
        return false;
    const char *copy = *ARRAY_PUSH(numbers->texts, xstrdup(text));
    map_put_named(&numbers->numbers, copy, (void *)numbers->texts.count); /* NOLINT(performance-no-int-to-ptr) */
    *ret = numbers->texts.count;
    return true;
}

static void put_varint(Buffer *message, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_add_char(message, (char)(number | 0x80));
    buffer_add_char(message, (char)number);
}

static void put_number(Buffer *message, unsigned field, uint64_t number)
{
    put_varint(message, field << 3 | WIRE_NUMBER);
    put_varint(message, number);
}

static void put_bytes(Buffer *message, unsigned field, const char *bytes, size_t count)
{
    put_varint(message, field << 3 | WIRE_BYTES);
    put_varint(message, count);
    buffer_add_bytes(message, bytes, count);
}

/* Leaves the inner one empty. */
static void put_message(Buffer *message, unsigned field, Buffer *inner)
{
    put_bytes(message, field, inner->items, inner->count);
    inner->count = 0;
}

/* A string stands in the table, and a field has its number. 0 is the empty one. */
static void put_text(PprofWriter *writer, Buffer *message, unsigned field, const char *text)
{
    uint64_t number = 0;
    if (text && *text)
        number_text(&writer->strings, text, &number);
    put_number(message, field, number);
}

static void put_value_type(PprofWriter *writer, unsigned field, const char *name, const char *unit)
{
    SCOPED(buffer_done) Buffer type = {0};
    put_text(writer, &type, VALUE_TYPE_NAME, name);
    put_text(writer, &type, VALUE_TYPE_UNIT, unit);
    put_message(&writer->out, field, &type);
}

/* It says that it has all names, so that pprof looks for no binary. */
static uint64_t find_mapping(PprofWriter *writer, const ProfileFrame *frame)
{
    SCOPED(free) char *key = xasprintf("%s\n%s", frame_module(frame), frame->build_id ?: "");
    uint64_t id;
    if (!number_text(&writer->mappings, key, &id))
        return id;
    SCOPED(buffer_done) Buffer mapping = {0};
    put_number(&mapping, MAPPING_ID, id);
    put_text(writer, &mapping, MAPPING_FILE, frame_module(frame));
    put_text(writer, &mapping, MAPPING_BUILD_ID, frame->build_id);
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
        put_number(&mapping, field, true);
    put_message(&writer->out, PROFILE_MAPPING, &mapping);
    return id;
}

/* Without a system name, pprof leaves the name as it is. */
static uint64_t find_function(PprofWriter *writer, const ProfileFrame *frame)
{
    SCOPED(free) char *key = xasprintf("%s\n%s", frame->function, frame->file ?: "");
    uint64_t id;
    if (!number_text(&writer->functions, key, &id))
        return id;
    SCOPED(buffer_done) Buffer function = {0};
    put_number(&function, FUNCTION_ID, id);
    put_text(writer, &function, FUNCTION_NAME, frame->function);
    put_text(writer, &function, FUNCTION_FILE, frame->file);
    put_message(&writer->out, PROFILE_FUNCTION, &function);
    return id;
}

static uint64_t find_location(PprofWriter *writer, size_t index)
{
    if (writer->frame_written[index])
        return index + 1;
    writer->frame_written[index] = true;
    const ProfileFrame *frame = &writer->profile->frames.items[index];
    SCOPED(buffer_done) Buffer location = {0}, line = {0};
    put_number(&location, LOCATION_ID, index + 1);
    put_number(&location, LOCATION_MAPPING, find_mapping(writer, frame));
    put_number(&line, LINE_FUNCTION, find_function(writer, frame));
    put_number(&line, LINE_NUMBER, frame->line);
    put_message(&location, LOCATION_LINE, &line);
    put_message(&writer->out, PROFILE_LOCATION, &location);
    return index + 1;
}

static void put_label(PprofWriter *writer, Buffer *sample, const char *key, const char *text)
{
    SCOPED(buffer_done) Buffer label = {0};
    put_text(writer, &label, LABEL_KEY, key);
    put_text(writer, &label, LABEL_TEXT, text);
    put_message(sample, SAMPLE_LABEL, &label);
}

static void put_sample(PprofWriter *writer, const ProfileSample *sample)
{
    const ProfileStack *stack = &writer->profile->stacks.items[sample->stack];
    SCOPED(buffer_done) Buffer message = {0}, numbers = {0};
    for (size_t level = 0; level < stack->depth; level++) /* pprof takes the first mapping for the program's. */
        find_location(writer, stack->frames[level]);
    for (size_t level = stack->depth; level-- > 0;)
        put_varint(&numbers, find_location(writer, stack->frames[level]));
    put_message(&message, SAMPLE_LOCATIONS, &numbers);

    put_varint(&numbers, sample->count);
    put_varint(&numbers, sample_busy_weight(sample));
    if (source_is_python(writer->source)) {
        put_varint(&numbers, sample->category == CATEGORY_WAITING ? sample->weight : 0);
        put_varint(&numbers, sample->category == CATEGORY_GIL ? sample->weight : 0);
    }
    put_message(&message, SAMPLE_VALUES, &numbers);

    const ProfileThread *thread = &writer->profile->threads.items[sample->thread];
    SCOPED(free) char *pid = xasprintf("%d", thread->pid), *tid = xasprintf("%d", thread->tid);
    put_label(writer, &message, "thread", thread->command);
    put_label(writer, &message, "pid", pid);
    put_label(writer, &message, "tid", tid);
    put_message(&writer->out, PROFILE_SAMPLE, &message);
}

static void put_source(PprofWriter *writer)
{
    const ProfileSource *source = writer->source;
    bool is_time = text_equal(source->unit, "ns");
    const char *name = is_time && !source_is_sleep(source) ? "cpu" : source->name;
    const char *unit = is_time ? "nanoseconds" : "count";
    put_value_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
    if (source_is_python(source)) {
        put_value_type(writer, PROFILE_SAMPLE_TYPE, "waiting", unit);
        put_value_type(writer, PROFILE_SAMPLE_TYPE, "gil", unit);
    }
    put_text(writer, &writer->out, PROFILE_DEFAULT_SAMPLE_TYPE, name);
    put_value_type(writer, PROFILE_PERIOD_TYPE, name, unit);
    put_number(&writer->out, PROFILE_PERIOD, is_time && source->frequency_hz ? NS_PER_S / source->frequency_hz : 1);
    SCOPED(free) char *description = source_describe(source);
    put_text(writer, &writer->out, PROFILE_COMMENT, description);
    ARRAY_FOREACH (sample, writer->profile->samples)
        if (&writer->profile->sources.items[sample->source] == source)
            put_sample(writer, sample);
}

static int write_pprof(const Export *export, Error *error)
{
    if (isatty(fileno(export->output->stream)))
        return error_set(error, ERROR_USAGE, "pprof's format is not text; give -o FILE");
    SCOPED(exported_profile_done) ExportedProfile input = {0};
    int r = exported_profile_read(export, &input, error);
    if (r < 0)
        return r;
    SCOPED(pprof_writer_done)
    PprofWriter writer = {.profile = &input.profile,
                          .source = input.source,
                          .frame_written = xcalloc(input.profile.frames.count + 1, sizeof(bool))};
    put_value_type(&writer, PROFILE_SAMPLE_TYPE, "samples", "count");
    put_number(&writer.out, PROFILE_DURATION, MAX(input.profile.length_ns, 0));
    if (input.source)
        put_source(&writer);
    put_bytes(&writer.out, PROFILE_STRING, "", 0);
    ARRAY_FOREACH (text, writer.strings.texts)
        put_bytes(&writer.out, PROFILE_STRING, *text, strlen(*text));
    SCOPED(buffer_done) Buffer packed = gzip_compress(&writer.out);
    return output_write(export->output, &packed, error);
}

static const Option pprof_options[] = {PHASE_OPTION, {0}};

static const Format format_pprof = {
    .name = "pprof",
    .summary = "A profile as a gzipped profile.proto, for pprof",
    .options = pprof_options,
    .of_profile = true,
    .write = write_pprof,
};
REGISTER_FORMAT(format_pprof);
