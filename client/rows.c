#include "client/rows.h"

#include <math.h>

#include "client/number_arrays.h"
#include "client/select.h"
#include "lib/text.h"
#include "proto/interface.h"

#define COVERAGE_WHOLE 1000000
/* Leaves room for sums. */
#define MAX_DURATION_NS (INT64_MAX / 4)

/* Its arrays are reused for each reply. The read_ functions return false for a malformed one. */
typedef struct {
    BatchHandler *handler;
    void *context;
    NoteList *notes;   /* NULL to print them. */
    bool columns_vary; /* As between the scopes of one Live. */
    size_t replies;
    NumberArrays arrays;
    Buffer rest;
    ARRAY(BatchColumn) columns;
    ARRAY(Record) targets, records;
    ARRAY(Value) values; /* By statistic, then record, then column. */
} ReplyDecoder;

static json_t *parse(void *context, const char *text, json_error_t *cause)
{
    ReplyDecoder *decoder = context;
    number_arrays_extract(&decoder->arrays, text, &decoder->rest);
    return json_loadb(decoder->rest.items, decoder->rest.count, 0, cause);
}

static Numbers get_numbers(const ReplyDecoder *decoder, const json_t *object, const char *member)
{
    return number_arrays_get(&decoder->arrays, json_object_get(object, member));
}

static bool read_targets(ReplyDecoder *decoder, const json_t *targets)
{
    decoder->targets.count = 0;
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const json_t *target = json_array_get(targets, i);
        Record record = {.scope = scope_from_name(json_get_string(target, "scope")),
                         .target = json_get_string(target, "name"),
                         .label = json_get_string(target, "label")};
        if (record.scope == SCOPE_COUNT)
            return false;
        ARRAY_PUSH(decoder->targets, record);
    }
    return true;
}

/* Whether there are `count` integers, each from 0 to `highest`. */
static bool are_within(Numbers numbers, size_t count, int64_t highest)
{
    for (size_t i = 0; i < numbers.count; i++)
        if (numbers.items[i].kind != NUMBER_INTEGER || numbers.items[i].integer < 0 ||
            numbers.items[i].integer > highest)
            return false;
    return numbers.count == count;
}

static bool read_records(ReplyDecoder *decoder, const json_t *reply)
{
    Numbers times = get_numbers(decoder, reply, "time_ns"), lengths = get_numbers(decoder, reply, "length_ns");
    Numbers indexes = get_numbers(decoder, reply, "target"), monotonic = get_numbers(decoder, reply, "monotonic_ns");
    if (!are_within(times, times.count, INT64_MAX) || !are_within(lengths, times.count, MAX_DURATION_NS) ||
        !are_within(indexes, times.count, (int64_t)decoder->targets.count - 1) ||
        (monotonic.count > 0 && !are_within(monotonic, times.count, INT64_MAX)))
        return false;
    decoder->records.count = 0;
    for (size_t i = 0; i < times.count; i++) {
        Record *record = ARRAY_PUSH(decoder->records, decoder->targets.items[indexes.items[i].integer]);
        record->time_ns = times.items[i].integer;
        record->monotonic_ns = i < monotonic.count ? monotonic.items[i].integer : 0;
        record->length_ns = lengths.items[i].integer;
    }
    return true;
}

/* `coverage` may be NULL. */
static Value read_value(const Number *number, char letter, const Number *coverage)
{
    if (letter == NO_VALUE_LETTER)
        return (Value){0};
    Value value = {.present = true};
    while (QUALITY_LETTERS[value.quality] != letter) {
        assert(value.quality < QUALITY_UNSUPPORTED); /* read_headings() has checked the letters. */
        value.quality++;
    }
    if (number->kind == NUMBER_NULL) {
        value.quality = MAX(value.quality, QUALITY_UNKNOWN);
        return value;
    }
    value.coverage = coverage ? lround(coverage->real * COVERAGE_WHOLE) : COVERAGE_WHOLE;
    value.whole = number->kind == NUMBER_INTEGER;
    value.integer = number->integer;
    value.real = number->real;
    return value;
}

/* `first` is the column's value in the first record. */
static bool read_values(const ReplyDecoder *decoder, const json_t *column, const char *member, Value *first)
{
    Numbers numbers = get_numbers(decoder, column, member), coverages = get_numbers(decoder, column, "coverage");
    const char *letters = json_get_string(column, "quality");
    size_t count = decoder->records.count;
    if (numbers.count != count || (coverages.count > 0 && coverages.count != count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const Number *coverage = coverages.count > 0 ? &coverages.items[i] : NULL;
        if (!isfinite(numbers.items[i].real) || (coverage && !(coverage->real >= 0 && coverage->real <= 1)))
            return false;
        first[i * decoder->columns.count] = read_value(&numbers.items[i], letters[i], coverage);
    }
    return true;
}

static bool read_headings(ReplyDecoder *decoder, const json_t *columns)
{
    if (decoder->replies > 0 && !decoder->columns_vary && json_array_size(columns) != decoder->columns.count)
        return false;
    decoder->replies++;
    decoder->columns.count = 0;
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        const char *kind = json_get_string(column, "kind"), *letters = json_get_string(column, "quality");
        BatchColumn heading = {json_get_string(column, "name"), json_get_string(column, "unit"),
                               text_equal(kind, "metric"), text_equal(kind, "gauge")};
        if (strlen(letters) != decoder->records.count || letters[strspn(letters, QUALITY_LETTERS "-")])
            return false;
        ARRAY_PUSH(decoder->columns, heading);
    }
    return true;
}

static bool read_columns(ReplyDecoder *decoder, const json_t *columns)
{
    size_t width = decoder->columns.count, plane = width * decoder->records.count;
    size_t statistics =
        json_is_array(json_object_get(json_array_get(columns, 0), statistic_name(0))) ? STATISTIC_COUNT : 0;
    ARRAY_RESERVE(decoder->values, (1 + statistics) * plane + 1);
    Value *values = decoder->values.items;
    for (size_t i = 0; plane > 0 && i < width; i++) {
        bool whole = read_values(decoder, json_array_get(columns, i), "values", values + i);
        for (Statistic statistic = 0; whole && statistic < statistics; statistic++)
            whole = read_values(decoder, json_array_get(columns, i), statistic_name(statistic),
                                values + (1 + statistic) * plane + i);
        if (!whole)
            return false;
    }
    ARRAY_FOREACH (record, decoder->records) {
        record->values = values + (record - decoder->records.items) * width;
        for (Statistic statistic = 0; statistic < statistics; statistic++)
            record->statistics[statistic] = record->values + (1 + statistic) * plane;
    }
    return true;
}

static int decode(void *context, json_t *reply, Error *error)
{
    ReplyDecoder *decoder = context;
    const json_t *columns = json_object_get(reply, "columns");
    if (decoder->notes)
        note_add_from_reply(decoder->notes, reply);
    else
        print_notes(json_object_get(reply, "notes"));
    bool valid = read_targets(decoder, json_object_get(reply, "targets"));
    if (valid)
        valid = read_records(decoder, reply);
    if (valid)
        valid = read_headings(decoder, columns);
    if (valid)
        valid = read_columns(decoder, columns);
    if (!valid)
        return interface_malformed(error, "its rows do not fit together");
    RecordBatch batch = {.session = json_get_string(reply, "session"),
                         .since_ns = json_get_integer(reply, "since_ns"),
                         .until_ns = json_get_integer(reply, "until_ns"),
                         .columns = decoder->columns.items,
                         .column_count = decoder->columns.count,
                         .records = decoder->records.items,
                         .record_count = decoder->records.count};
    return decoder->handler(decoder->context, &batch, error);
}

static int stream(Client *client, const char *method, json_t *parameters, ReplyDecoder decoder, Error *error)
{
    int r = client_stream_parsing(client, method, parameters, parse, decode, &decoder, error);
    number_arrays_done(&decoder.arrays);
    buffer_done(&decoder.rest);
    free(decoder.columns.items);
    free(decoder.targets.items);
    free(decoder.records.items);
    free(decoder.values.items);
    return r;
}

int rows_stream(Client *client, const char *method, json_t *parameters, BatchHandler *handler, void *context,
                Error *error)
{
    ReplyDecoder decoder = {
        .handler = handler, .context = context, .columns_vary = json_object_get(parameters, "scopes")};
    return stream(client, method, parameters, decoder, error);
}

int rows_query_noting(Client *client, const char *session, json_t *select, NoteList *notes, BatchHandler *handler,
                      void *context, Error *error)
{
    json_t *parameters = json_pack("{so sO}", "session", json_text(session), "select", select);
    return stream(client, "Query", parameters, (ReplyDecoder){.handler = handler, .context = context, .notes = notes},
                  error);
}

int rows_query(Client *client, const char *session, json_t *select, BatchHandler *handler, void *context, Error *error)
{
    return rows_query_noting(client, session, select, /* notes */ NULL, handler, context, error);
}
