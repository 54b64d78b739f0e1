#include "query/reply.h"

#define VALUES_PER_REPLY 16384
#define MAX_VALUES_IN_ONE 262144
#define WORK_BETWEEN_POLLS 4096

/* Each buffer that holds a JSON array has a comma after every element. */
typedef struct {
    Buffer values, qualities;
    Buffer statistics[STATISTIC_COUNT];
    Buffer coverages; /* Empty for as long as the qualities imply them. */
} ColumnText;

typedef struct {
    size_t index;
    char name[];
} TargetIndex;

struct Reply {
    const ReplyWriter *reply_writer;
    const SeriesSet *series;
    const NoteList *notes;
    size_t notes_sent;
    Buffer description;

    size_t records;
    Buffer times, monotonic_times, lengths, target_indexes, targets;
    Map targets_by_name;
    ColumnText *columns;
    Buffer message;
};

int reply_writer_poll(const ReplyWriter *reply_writer, size_t *work, size_t amount, Error *error)
{
    *work += amount;
    if (*work < WORK_BETWEEN_POLLS)
        return 0;
    *work = 0;
    if (reply_writer->abandoned(reply_writer->context))
        return error_set(error, -EPIPE, "the caller has gone");
    return 0;
}

Reply *reply_new(const ReplyWriter *reply_writer, const SeriesSet *series, const NoteList *notes)
{
    Reply *reply = xcalloc(1, sizeof(*reply));
    reply->reply_writer = reply_writer;
    reply->series = series;
    reply->notes = notes;
    reply->columns = xcalloc(series->shown.count + 1, sizeof(ColumnText));
    return reply;
}

static void forget_targets(Reply *reply)
{
    MAP_FOREACH (entry, &reply->targets_by_name)
        free(entry->value);
    map_done(&reply->targets_by_name);
}

void reply_free(Reply *reply)
{
    if (!reply)
        return;
    for (ColumnText *column = reply->columns; column < reply->columns + reply->series->shown.count; column++) {
        buffer_done(&column->values);
        buffer_done(&column->qualities);
        buffer_done(&column->coverages);
        for (Statistic statistic = 0; statistic < STATISTIC_COUNT; statistic++)
            buffer_done(&column->statistics[statistic]);
    }
    Buffer *buffers[] = {&reply->description,    &reply->times,   &reply->monotonic_times, &reply->lengths,
                         &reply->target_indexes, &reply->targets, &reply->message};
    for (size_t i = 0; i < LENGTH_OF(buffers); i++)
        buffer_done(buffers[i]);
    forget_targets(reply);
    free(reply->columns);
    free(reply);
}

static void add_element(Buffer *array, int64_t number)
{
    buffer_add_integer(array, number);
    buffer_add_char(array, ',');
}

static void add_key(Buffer *object, const char *key)
{
    buffer_add_json(object, key);
    buffer_add_char(object, ':');
}

static void add_member(Buffer *object, const char *key, const char *text)
{
    add_key(object, key);
    buffer_add_json(object, text);
    buffer_add_char(object, ',');
}

/* Ends an array or object, in place of its last comma. */
static void close_with(Buffer *buffer, const char *bracket)
{
    buffer->count -= buffer->items[buffer->count - 1] == ',';
    buffer_add(buffer, bracket);
}

/* Leaves `elements` empty. */
static void move_array(Buffer *object, const char *key, Buffer *elements)
{
    add_key(object, key);
    buffer_add_char(object, '[');
    buffer_add_buffer(object, elements);
    close_with(object, "],");
    elements->count = 0;
}

void reply_describe(Reply *reply, const char *session, int64_t since_ns, int64_t until_ns)
{
    reply->description.count = 0;
    add_member(&reply->description, "session", session);
    add_key(&reply->description, "since_ns");
    add_element(&reply->description, since_ns);
    add_key(&reply->description, "until_ns");
    add_element(&reply->description, until_ns);
}

static size_t index_target(Reply *reply, const Record *record)
{
    TargetIndex *known = map_get_named(&reply->targets_by_name, record->target);
    if (known)
        return known->index;
    known = xcalloc(1, sizeof(*known) + strlen(record->target) + 1);
    known->index = reply->targets_by_name.count;
    map_put_named(&reply->targets_by_name, strcpy(known->name, record->target), known);

    buffer_add_char(&reply->targets, '{');
    add_member(&reply->targets, "scope", scope_names[record->scope]);
    add_member(&reply->targets, "name", record->target);
    if (record->label)
        add_member(&reply->targets, "label", record->label);
    close_with(&reply->targets, "},");
    return known->index;
}

static void add_value(Buffer *array, const Value *value)
{
    buffer_add_value(array, value, "null");
    buffer_add_char(array, ',');
}

static void add_quality(ColumnText *column, const Value *value)
{
    bool implied = value->quality == QUALITY_EXACT || !value_has_number(value);
    if (!implied && column->coverages.count == 0)
        ARRAY_FOREACH (letter, column->qualities)
            add_element(&column->coverages, *letter == QUALITY_LETTERS[QUALITY_EXACT]);
    if (!implied || column->coverages.count > 0) {
        buffer_add_decimal(&column->coverages, value->coverage, COVERAGE_DECIMALS);
        buffer_add_char(&column->coverages, ',');
    }
    buffer_add_char(&column->qualities, value->present ? QUALITY_LETTERS[value->quality] : NO_VALUE_LETTER);
}

void reply_add(Reply *reply, const Record *record)
{
    reply->records++;
    add_element(&reply->times, record->time_ns);
    if (record->monotonic_ns)
        add_element(&reply->monotonic_times, record->monotonic_ns);
    add_element(&reply->lengths, record->length_ns);
    add_element(&reply->target_indexes, index_target(reply, record));
    for (size_t i = 0; i < reply->series->shown.count; i++) {
        ColumnText *column = &reply->columns[i];
        add_value(&column->values, &record->values[i]);
        add_quality(column, &record->values[i]);
        for (Statistic statistic = 0; record->statistics[0] && statistic < STATISTIC_COUNT; statistic++)
            add_value(&column->statistics[statistic], &record->statistics[statistic][i]);
    }
}

static int take_record(void *context, const Record *record, const RollupDetail *rollup, Error *error)
{
    (void)rollup;
    Reply *reply = context;
    reply_add(reply, record);
    size_t values = reply->records * reply->series->shown.count;
    if (reply->reply_writer->several && values >= VALUES_PER_REPLY)
        return reply_send(reply, /* continues */ true, error);
    if (values > MAX_VALUES_IN_ONE)
        return error_set(error, ERROR_LIMIT, "one reply holds at most %d values; call with 'more' to get several",
                         MAX_VALUES_IN_ONE);
    return 0;
}

Sink reply_sink(Reply *reply)
{
    return (Sink){.record = take_record, .context = reply};
}

static const char *series_kind_name(const QuerySeries *series)
{
    if (!series->column)
        return "metric";
    return series->column->gauge ? "gauge" : "count";
}

static void move_column(Buffer *message, const QuerySeries *series, ColumnText *column)
{
    buffer_add_char(message, '{');
    add_member(message, "name", series->name);
    add_member(message, "unit", series->unit ? series->unit : "");
    add_member(message, "kind", series_kind_name(series));
    move_array(message, "values", &column->values);
    if (column->coverages.count > 0)
        move_array(message, "coverage", &column->coverages);
    for (Statistic statistic = 0; statistic < STATISTIC_COUNT; statistic++)
        if (column->statistics[statistic].count > 0)
            move_array(message, statistic_name(statistic), &column->statistics[statistic]);
    buffer_add(message, "\"quality\":\"");
    buffer_add_buffer(message, &column->qualities);
    buffer_add(message, "\"},");
    column->qualities.count = 0;
}

static void add_new_notes(Reply *reply, Buffer *message)
{
    SCOPED(buffer_done) Buffer sentences = {0}, codes = {0};
    for (; reply->notes_sent < reply->notes->count; reply->notes_sent++) {
        const Note *note = &reply->notes->items[reply->notes_sent];
        buffer_add_json(&sentences, note->text);
        buffer_add_char(&sentences, ',');
        buffer_add_char(&codes, '{');
        add_member(&codes, "code", note_code_names[note->code]);
        if (note->subject)
            add_member(&codes, "subject", note->subject);
        close_with(&codes, "},");
    }
    move_array(message, "notes", &sentences);
    if (codes.count > 0)
        move_array(message, "note_codes", &codes);
}

int reply_send(Reply *reply, bool continues, Error *error)
{
    Buffer *message = &reply->message;
    message->count = 0;
    buffer_add_char(message, '{');
    buffer_add_buffer(message, &reply->description);
    add_new_notes(reply, message);
    move_array(message, "targets", &reply->targets);
    move_array(message, "time_ns", &reply->times);
    if (reply->monotonic_times.count > 0)
        move_array(message, "monotonic_ns", &reply->monotonic_times);
    move_array(message, "length_ns", &reply->lengths);
    move_array(message, "target", &reply->target_indexes);
    buffer_add(message, "\"columns\":[");
    for (size_t i = 0; i < reply->series->shown.count; i++)
        move_column(message, &reply->series->shown.items[i], &reply->columns[i]);
    close_with(message, "]}");

    reply->records = 0;
    forget_targets(reply);
    int r = reply->reply_writer->send(reply->reply_writer->context, message->items, message->count, continues);
    if (r < 0)
        return error_set(error, r, "the caller has gone");
    return 0;
}
