/* The views with one value a row. A cursor holds one reply at a time, so memory does not grow with the range. */
#include "proto/interface.h"
#include "proto/value.h"
#include "sql/filter.h"
#include "sql/times.h"
#include "sql/window.h"

/* The members of a reply's Values and RecordTarget, looked up once. */
typedef struct {
    const json_t *name, *unit, *kind, *values, *coverage;
    const char *qualities;
} ReplySeries;

typedef struct {
    const json_t *scope, *name, *label;
} ReplyTarget;

typedef struct {
    sqlite3_vtab_cursor base;
    ReplyStream stream;
    bool has_scanned, at_end;

    /* While `in_window`, the replies come from there, and hold more than is wanted. */
    ScanWindow window;
    bool in_window;
    size_t next_held;
    int64_t first_ns, last_ns;
    json_t *target;

    json_t *reply;
    const json_t *session, *phase, *times, *lengths, *target_indexes;
    ARRAY(ReplySeries) series;
    ARRAY(ReplyTarget) targets;
    size_t record_count;
    size_t record, column;

    int64_t shown_ns;
    TimestampText shown; /* All the rows of an interval share it. */
} SampleCursor;

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **ret)
{
    (void)table;
    *ret = xmemdup(&(SampleCursor){.shown = timestamp_format(0)}, sizeof(SampleCursor));
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
    SampleCursor *cursor = (SampleCursor *)base;
    reply_stream_close(&cursor->stream);
    scan_window_done(&cursor->window);
    json_decref(cursor->target);
    json_decref(cursor->reply);
    free(cursor->series.items);
    free(cursor->targets.items);
    free(cursor);
    return SQLITE_OK;
}

static bool are_numbers(const json_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(values, i);
        if (!json_is_number(value) && !json_is_null(value))
            return false;
    }
    return true;
}

static bool read_series(SampleCursor *cursor, const json_t *columns)
{
    cursor->series.count = 0;
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        const char *qualities = json_get_string(column, "quality") ?: "";
        const json_t *coverage = json_object_get(column, "coverage");
        if (strspn(qualities, QUALITY_LETTERS "-") != cursor->record_count || qualities[cursor->record_count] ||
            !are_numbers(json_object_get(column, "values"), cursor->record_count) ||
            (coverage && json_array_size(coverage) != cursor->record_count))
            return false;
        ARRAY_PUSH(cursor->series, (ReplySeries){json_object_get(column, "name"), json_object_get(column, "unit"),
                                                 json_object_get(column, "kind"), json_object_get(column, "values"),
                                                 coverage, qualities});
    }
    return cursor->series.count > 0 || cursor->record_count == 0;
}

static size_t target_index(const SampleCursor *cursor, size_t record)
{
    return json_integer_value(json_array_get(cursor->target_indexes, record));
}

static bool read_targets(SampleCursor *cursor, const json_t *targets)
{
    cursor->targets.count = 0;
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const json_t *target = json_array_get(targets, i);
        ARRAY_PUSH(cursor->targets, (ReplyTarget){json_object_get(target, "scope"), json_object_get(target, "name"),
                                                  json_object_get(target, "label")});
    }
    for (size_t record = 0; record < cursor->record_count; record++)
        if (target_index(cursor, record) >= cursor->targets.count)
            return false;
    return true;
}

static int next_held_reply(SampleCursor *cursor)
{
    cursor->reply = json_incref(json_array_get(cursor->window.replies, cursor->next_held++));
    return cursor->reply != NULL;
}

static int next_reply(SampleCursor *cursor, Error *error)
{
    json_decref(STEAL(cursor->reply));
    int r;
    if (cursor->in_window)
        r = next_held_reply(cursor);
    else
        r = reply_stream_next(&cursor->stream, &cursor->reply, error);
    const json_t *reply = cursor->reply;
    cursor->session = json_object_get(reply, "session");
    cursor->phase = json_object_get(reply, "phase");
    cursor->times = json_object_get(reply, "time_ns");
    cursor->lengths = json_object_get(reply, "length_ns");
    cursor->target_indexes = json_object_get(reply, "target");
    cursor->record_count = json_array_size(cursor->times);
    cursor->record = cursor->column = 0;
    bool has_series = read_series(cursor, json_object_get(reply, "columns"));
    bool has_targets = read_targets(cursor, json_object_get(reply, "targets"));
    if (!has_series || !has_targets || json_array_size(cursor->lengths) != cursor->record_count ||
        json_array_size(cursor->target_indexes) != cursor->record_count)
        return interface_malformed(error, "its rows do not fit together");
    return r;
}

static char quality_letter(const SampleCursor *cursor)
{
    return cursor->series.items[cursor->column].qualities[cursor->record];
}

static void step(SampleCursor *cursor)
{
    cursor->column++;
    if (cursor->column < cursor->series.count)
        return;
    cursor->column = 0;
    cursor->record++;
}

static int64_t record_time(const SampleCursor *cursor)
{
    return json_integer_value(json_array_get(cursor->times, cursor->record));
}

static bool record_is_wanted(const SampleCursor *cursor)
{
    if (!cursor->in_window)
        return true;
    int64_t ns = record_time(cursor);
    return ns >= cursor->first_ns && ns <= cursor->last_ns &&
           (!cursor->target ||
            json_equal(cursor->target, cursor->targets.items[target_index(cursor, cursor->record)].name));
}

/* Moves on until the cursor is at a value. */
static int seek_value(SampleCursor *cursor)
{
    Error error;
    int r = 1;
    while (r > 0) {
        if (cursor->record >= cursor->record_count)
            r = next_reply(cursor, &error);
        else if (!record_is_wanted(cursor))
            cursor->record++;
        else if (quality_letter(cursor) == NO_VALUE_LETTER)
            step(cursor);
        else
            break;
    }
    cursor->at_end = r <= 0;
    return table_report(cursor->base.pVtab, r, &error);
}

static int find_replies(SampleCursor *cursor, ViewSource *source, json_t *parameters, Error *error)
{
    bool first = !EXCHANGE(cursor->has_scanned, true);
    cursor->in_window = !first && scan_window_suits(parameters);
    if (!cursor->in_window) {
        /* A join scans many times, and must not make pmud commit for each. */
        json_object_set_new(parameters, "latest", json_boolean(first));
        return reply_stream_open(source, "Samples", json_incref(parameters), &cursor->stream, error);
    }
    reply_stream_close(&cursor->stream);
    cursor->next_held = 0;
    cursor->first_ns = json_get_integer(parameters, "first_ns");
    cursor->last_ns = json_get_integer(parameters, "last_ns");
    json_decref(EXCHANGE(cursor->target, json_incref(json_object_get(parameters, "target"))));
    return scan_window_cover(&cursor->window, source, parameters, error);
}

static int start_scan(sqlite3_vtab_cursor *base, int unused, const char *plan, int count, sqlite3_value **values)
{
    (void)unused, (void)count;
    SampleCursor *cursor = (SampleCursor *)base;
    const ViewTable *table = (ViewTable *)base->pVtab;
    SCOPED(json_decref) json_t *parameters = NULL;
    Error error;
    int r = filter_parameters(table, plan, values, &parameters, &error);
    if (r == 0)
        r = find_replies(cursor, table->source, parameters, &error);
    cursor->record_count = 0;
    if (r < 0)
        return table_report(base->pVtab, r, &error);
    return seek_value(cursor);
}

static int next_row(sqlite3_vtab_cursor *cursor)
{
    step((SampleCursor *)cursor);
    return seek_value((SampleCursor *)cursor);
}

static int at_end(sqlite3_vtab_cursor *cursor)
{
    return ((SampleCursor *)cursor)->at_end;
}

static const char *time_text(SampleCursor *cursor)
{
    int64_t ns = record_time(cursor);
    if (ns != cursor->shown_ns)
        cursor->shown = timestamp_format(ns);
    cursor->shown_ns = ns;
    return cursor->shown.text;
}

/* In whole microseconds, as in CSV. */
static double seconds(const SampleCursor *cursor)
{
    int64_t ns = json_integer_value(json_array_get(cursor->lengths, cursor->record));
    int64_t us = MAX((ns + NS_PER_US / 2) / NS_PER_US, 1);
    return us / 1e6;
}

static double coverage(const ReplySeries *series, size_t record)
{
    if (!json_is_number(json_array_get(series->values, record)))
        return 0;
    return series->coverage ? json_number_value(json_array_get(series->coverage, record)) : 1;
}

/* The columns that a reply holds as they are shown. */
static const json_t *find_member(const SampleCursor *cursor, SampleColumn column)
{
    const ReplySeries *series = &cursor->series.items[cursor->column];
    const ReplyTarget *target = &cursor->targets.items[target_index(cursor, cursor->record)];
    switch (column) {
    case SAMPLE_SESSION:
        return cursor->session;
    case SAMPLE_SCOPE:
        return target->scope;
    case SAMPLE_TARGET:
        return target->name;
    case SAMPLE_LABEL:
        return target->label;
    case SAMPLE_NAME:
        return series->name;
    case SAMPLE_UNIT:
        return series->unit;
    case SAMPLE_KIND:
        return series->kind;
    case SAMPLE_PHASE:
        return cursor->phase;
    default:
        return json_array_get(column == SAMPLE_VALUE ? series->values : cursor->times, cursor->record);
    }
}

static int read_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
    static const char letters[] = QUALITY_LETTERS;
    SampleCursor *cursor = (SampleCursor *)base;
    if (column == SAMPLE_TIME)
        sqlite3_result_text(context, time_text(cursor), -1, SQLITE_TRANSIENT);
    else if (column == SAMPLE_SECONDS)
        sqlite3_result_double(context, seconds(cursor));
    else if (column == SAMPLE_COVERAGE)
        sqlite3_result_double(context, coverage(&cursor->series.items[cursor->column], cursor->record));
    else if (column == SAMPLE_QUALITY)
        sqlite3_result_text(context, quality_names[strchr(letters, quality_letter(cursor)) - letters], -1,
                            SQLITE_STATIC);
    else
        result_from_json(context, find_member(cursor, column));
    return SQLITE_OK;
}

const sqlite3_module samples_module = TABLE_MODULE(filter_plan);
