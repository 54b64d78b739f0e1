#include "client/measure/samples.h"

#include "client/display/column_facts.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/clock.h"
#include "lib/text.h"

const Samples *samples_find(const SampleSet *set, const char *name)
{
    ARRAY_FOREACH (samples, *set)
        if (text_equal(samples->name, name))
            return samples;
    return NULL;
}

const Samples *samples_with(const SampleSet *set, unsigned traits)
{
    const Samples *best = NULL;
    ARRAY_FOREACH (samples, *set)
        if (column_is_better(samples->name, best ? best->name : NULL, traits))
            best = samples;
    return best;
}

Samples *samples_named(SampleSet *set, const char *name, const char *unit)
{
    const Samples *found = samples_find(set, name);
    if (found)
        return (Samples *)found;
    return ARRAY_PUSH(*set, (Samples){.name = xstrdup(name), .unit = xstrdup(unit)});
}

void sample_set_done(SampleSet *set)
{
    ARRAY_FOREACH (samples, *set) {
        free(samples->name);
        free(samples->unit);
        free(samples->values.items);
    }
    free(set->items);
    *set = (SampleSet){0};
}

typedef struct {
    SampleSet *set;
    int64_t interval_ns; /* 0 for repeats, whose counts are not made rates. */
    bool overall;
} SampleLoader;

static void gather_value(const SampleLoader *loader, Samples *samples, const Record *record, Value value)
{
    if (samples->per_second) {
        value.real = value.real * NS_PER_S / MAX(record->length_ns, 1);
        value.whole = false;
    }
    if (loader->overall)
        samples->overall = value;
    else if (value.present && value.quality <= QUALITY_SCALED && record->length_ns >= loader->interval_ns / 2)
        ARRAY_PUSH(samples->values, value.real);
}

static int gather(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    const SampleLoader *loader = context;
    for (size_t column = 0; column < batch->column_count; column++) {
        const BatchColumn *heading = &batch->columns[column];
        Samples *samples = samples_named(loader->set, heading->name, heading->unit);
        samples->per_second = loader->interval_ns > 0 && !heading->metric && !heading->gauge;
        samples->is_metric = heading->metric;
        samples->is_count = !samples->per_second && !heading->metric && !*heading->unit;
        for (const Record *record = batch->records; record < batch->records + batch->record_count; record++)
            gather_value(loader, samples, record, record->values[column]);
    }
    return 0;
}

static int query(const SampleQuery *source, Scope by, SampleLoader loader, Error *error)
{
    SCOPED(json_decref) json_t *narrowed = source->select ? json_copy(source->select) : json_object();
    select_set_scope(narrowed, by);
    if (loader.overall || loader.interval_ns == 0)
        json_object_set_new(narrowed, "step", json_string("all"));
    SCOPED(note_list_done) NoteList unprinted = {0};
    return rows_query_noting(source->client, json_get_string(source->session, "name"), narrowed,
                             source->quiet ? &unprinted : NULL, gather, &loader, error);
}

/* pmud has made the counts of the runs that failed partial, and with them the mean of all. */
static void leave_out_failures(Samples *samples)
{
    if (samples->overall.quality == QUALITY_PARTIAL && samples->values.count > 0)
        samples->overall = (Value){.present = true, .real = observations_mean(&samples->values)};
}

int samples_of_repeats(const SampleQuery *source, SampleSet *ret, Error *error)
{
    int r = query(source, SCOPE_SYSTEM, (SampleLoader){.set = ret, .overall = true}, error);
    if (r == 0)
        r = query(source, SCOPE_REPEAT, (SampleLoader){.set = ret}, error);
    ARRAY_FOREACH (samples, *ret) {
        samples->exit_status = json_get_integer(source->session, "exit_status");
        samples->outlived = json_get_bool(source->session, "outlived");
        if (json_get_integer(source->session, "failed_runs") > 0)
            leave_out_failures(samples);
    }
    return r;
}

int samples_of_intervals(const SampleQuery *source, SampleSet *ret, Error *error)
{
    /* By repeat, a recording has one total as it does by system, but that keeps the pressure of a single cgroup. */
    bool by_system = session_is_command(source->session) || json_object_get(source->select, "commands");
    Scope by = by_system ? SCOPE_SYSTEM : SCOPE_REPEAT;
    SampleLoader loader = {
        .set = ret, .interval_ns = json_get_integer(source->session, "interval_ns"), .overall = true};
    int r = query(source, by, loader, error);
    loader.overall = false;
    if (r < 0)
        return r;
    return query(source, by, loader, error);
}
