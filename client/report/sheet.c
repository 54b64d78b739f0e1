#include "client/report/sheet.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/select.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

/* Larger counts are rounded like any other number. */
#define MAX_WHOLE_NUMBER 99999

typedef struct {
    json_t *json, *values;
    Buffer qualities;
    bool has_number;
} SheetColumn;

typedef struct {
    SheetLimits limits;
    int64_t origin_ns;
    json_t *sheet, *targets, *ends;
    Map target_indexes; /* By name. They count from 1, as a Map holds no NULL. */
    ARRAY(SheetColumn) columns;
    size_t records, left_out;
} SheetBuilder;

static json_t *add_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_object_set_new(object, key, array);
    return array;
}

static void append(json_t *object, const char *key, json_t *value)
{
    json_array_append_new(json_object_get(object, key), value);
}

static size_t add_target(SheetBuilder *builder, const char *name)
{
    json_t *target = json_pack("{so}", "name", json_text(name));
    json_array_append_new(builder->targets, target);
    size_t count = json_array_size(builder->targets);
    map_put_named(&builder->target_indexes, json_get_string(target, "name"), (void *)count);
    return count;
}

static void add_columns(SheetBuilder *builder, const RecordBatch *batch)
{
    for (size_t i = 0; i < batch->column_count; i++) {
        const BatchColumn *column = &batch->columns[i];
        const char *kind = column->gauge ? "gauge" : "count";
        json_t *json = json_pack("{ss ss ss}", "name", column->name, "unit", column->unit, "kind",
                                 column->metric ? "metric" : kind);
        json_object_update_new(json, column_describe(column->name));
        append(builder->sheet, "columns", json);
        ARRAY_PUSH(builder->columns, (SheetColumn){.json = json, .values = add_array(json, "values")});
    }
}

static json_t *shortest_number(double number)
{
    return fabs(number) <= MAX_WHOLE_NUMBER && number == round(number) ? json_integer(number) : json_finite(number);
}

static void add_values(SheetBuilder *builder, const Record *record)
{
    const Value *value = record->values;
    ARRAY_FOREACH (column, builder->columns) {
        json_array_append_new(column->values, value_has_number(value) ? shortest_number(value->real) : json_null());
        buffer_add_char(&column->qualities, value->present ? QUALITY_LETTERS[value->quality] : NO_VALUE_LETTER);
        column->has_number |= value_has_number(value);
        value++;
    }
}

static void add_record(SheetBuilder *builder, const Record *record, size_t target)
{
    int64_t end_us = (record->time_ns - builder->origin_ns) / NS_PER_US;
    size_t ends = json_array_size(builder->ends);
    if (ends == 0 || json_integer_value(json_array_get(builder->ends, ends - 1)) != end_us)
        json_array_append_new(builder->ends, json_integer(end_us));
    if (record->label)
        json_object_set_new(json_array_get(builder->targets, target), "label", json_text(record->label));
    if (builder->records == 0)
        json_object_update_new(builder->sheet, json_pack("{ss sb}", "scope", scope_names[record->scope], "runs_tasks",
                                                         scope_infos[record->scope].runs_tasks));
    builder->records++;
    append(builder->sheet, "end", json_integer(json_array_size(builder->ends) - 1));
    append(builder->sheet, "seconds", shortest_number((double)record->length_ns / NS_PER_S));
    append(builder->sheet, "target", json_integer(target));
    add_values(builder, record);
}

static int add_batch(void *context, const RecordBatch *batch, Error *error)
{
    SheetBuilder *builder = context;
    if (builder->columns.count == 0)
        add_columns(builder, batch);
    size_t room = MIN(builder->limits.max_records, builder->limits.max_values / MAX(batch->column_count, 1));
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        size_t number = (size_t)map_get_named(&builder->target_indexes, record->target);
        if (number == 0 && builder->limits.only)
            continue;
        if (builder->records >= room) {
            builder->left_out++;
            continue;
        }
        if (number == 0)
            number = add_target(builder, record->target);
        add_record(builder, record, number - 1);
    }
    if (builder->left_out > 0 && !builder->limits.truncates)
        return error_set(error, SHEET_FULL, "these steps give more values than a report holds");
    return 0;
}

/* Names the best of the sheet's measured columns for each purpose, so that no reader of it has to know names. */
static void choose_columns(const SheetBuilder *builder)
{
    static const struct {
        const char *key;
        ColumnTraits traits;
    } purposes[] = {{"clock", TRAIT_CLOCK},
                    {"own_time", TRAITS_OWN_TIME},
                    {"own_use", TRAIT_OWN_USE},
                    {"throttling", TRAIT_THROTTLING},
                    {"utilization", TRAIT_UTILIZATION}};
    for (size_t i = 0; i < LENGTH_OF(purposes); i++) {
        const char *best = NULL;
        ARRAY_FOREACH (column, builder->columns) {
            const char *name = json_get_string(column->json, "name");
            if (column->has_number && column_is_better(name, best, purposes[i].traits))
                best = name;
        }
        if (best)
            json_object_set_new(builder->sheet, purposes[i].key, json_string(best));
    }
}

static void finish(SheetBuilder *builder)
{
    ARRAY_FOREACH (column, builder->columns) {
        json_object_set_new(column->json, "quality", json_stringn(column->qualities.items ?: "", builder->records));
        if (!column->has_number)
            json_object_del(column->json, "values");
        buffer_done(&column->qualities);
    }
    choose_columns(builder);
    json_object_set_new(builder->sheet, "left_out", json_integer(builder->left_out));
    free(builder->columns.items);
    map_done(&builder->target_indexes);
}

int sheet_query(SheetSource *source, json_t *select, SheetLimits limits, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *sheet = json_pack("{s[] s[] s[] s[]}", "columns", "end", "seconds", "target");
    SheetBuilder builder = {.limits = limits,
                            .origin_ns = source->origin_ns,
                            .sheet = sheet,
                            .targets = add_array(sheet, "targets"),
                            .ends = add_array(sheet, "ends_us")};
    for (size_t i = 0; limits.only && i < limits.only->count; i++)
        add_target(&builder, limits.only->items[i]);
    int r = rows_query_noting(source->client, source->session, select, &source->notes, add_batch, &builder, error);
    finish(&builder);
    if (r < 0)
        return r;
    json_object_set(sheet, "sort", json_object_get(select, "sort"));
    *ret = STEAL(sheet);
    return 0;
}

int sheet_query_if_present(SheetSource *source, json_t *select, SheetLimits limits, json_t **ret, Error *error)
{
    SheetSource trial = {source->client, source->session, source->origin_ns, .notes = {0}};
    SCOPED(json_decref) json_t *sheet = NULL;
    int r = sheet_query(&trial, select, limits, &sheet, error);
    if (r == 0 && sheet_target_count(sheet) > 0) {
        ARRAY_FOREACH (note, trial.notes)
            note_add_about(&source->notes, note->code, note->subject, "%s", note->text);
        *ret = STEAL(sheet);
    }
    note_list_done(&trial.notes);
    return r == ERROR_USAGE ? 0 : r;
}

Scope sheet_scope(const json_t *sheet)
{
    return scope_from_name(json_get_string(sheet, "scope"));
}

size_t sheet_target_count(const json_t *sheet)
{
    return json_array_size(json_object_get(sheet, "targets"));
}

const char *sheet_target_name(const json_t *sheet, size_t target)
{
    return json_get_string(json_array_get(json_object_get(sheet, "targets"), target), "name");
}

const char *sheet_target_label(const json_t *sheet, size_t target)
{
    return json_get_string(json_array_get(json_object_get(sheet, "targets"), target), "label");
}

size_t sheet_column_count(const json_t *sheet)
{
    return json_array_size(json_object_get(sheet, "columns"));
}

static const json_t *find_column(const json_t *sheet, const char *name)
{
    size_t i;
    const json_t *column;
    json_array_foreach (json_object_get(sheet, "columns"), i, column)
        if (text_equal(json_get_string(column, "name"), name))
            return column;
    return NULL;
}

const json_t *sheet_values(const json_t *sheet, const char *column)
{
    return json_object_get(find_column(sheet, column), "values");
}

Value sheet_value(const json_t *sheet, const char *column, size_t record)
{
    const json_t *found = find_column(sheet, column);
    const json_t *number = json_array_get(json_object_get(found, "values"), record);
    if (!json_is_number(number))
        return (Value){0};
    const char *letters = QUALITY_LETTERS, *letter = strchr(letters, json_get_string(found, "quality")[record]);
    assert(letter);
    return (Value){.present = true, .quality = letter - letters, .real = json_number_value(number)};
}

json_t *sheet_describe_value(Value value, const char *unit)
{
    return json_pack("{so ss# ss}", "number", json_finite(value.real), "quality", &QUALITY_LETTERS[value.quality], 1,
                     "unit", unit);
}

double sheet_seconds(const json_t *sheet, size_t record)
{
    return json_number_value(json_array_get(json_object_get(sheet, "seconds"), record));
}

bool *sheet_find_parents(const json_t *sheet)
{
    size_t count = sheet_target_count(sheet);
    bool *is_parent = xcalloc(count + 1, sizeof(bool));
    SCOPED(map_done) Map by_path = {0};
    for (size_t i = 0; i < count; i++)
        map_put_named(&by_path, sheet_target_name(sheet, i), &is_parent[i]);
    for (size_t i = 0; i < count; i++) {
        is_parent[i] |= path_is_root(sheet_target_name(sheet, i));
        bool *above = ancestor_find(&by_path, sheet_target_name(sheet, i));
        if (above)
            *above = true;
    }
    return is_parent;
}
