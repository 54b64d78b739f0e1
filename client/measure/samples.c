#include "client/measure/samples.h"

#include "client/select.h"
#include "lib/clock.h"
#include "lib/text.h"

const Samples *samples_find(const SampleSet *set, const char *name)
{
    ARRAY_FOREACH (samples, *set)
        if (text_equal(samples->name, name))
            return samples;
    return NULL;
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
        for (const Record *record = batch->records; record < batch->records + batch->record_count; record++)
            gather_value(loader, samples, record, record->values[column]);
    }
    return 0;
}

static int query(Client *client, const char *session, json_t *select, Scope by, SampleLoader loader, Error *error)
{
    SCOPED(json_decref) json_t *narrowed = select ? json_copy(select) : json_object();
    select_set_scope(narrowed, by);
    if (loader.overall || loader.interval_ns == 0)
        json_object_set_new(narrowed, "step", json_string("all"));
    return rows_query(client, session, narrowed, gather, &loader, error);
}

int samples_of_repeats(Client *client, const char *session, json_t *select, SampleSet *ret, Error *error)
{
    int r = query(client, session, select, SCOPE_SYSTEM, (SampleLoader){.set = ret, .overall = true}, error);
    if (r < 0)
        return r;
    return query(client, session, select, SCOPE_REPEAT, (SampleLoader){.set = ret}, error);
}

int samples_of_intervals(Client *client, const char *session, json_t *select, Scope by, int64_t interval_ns,
                         SampleSet *ret, Error *error)
{
    SampleLoader loader = {.set = ret, .interval_ns = interval_ns, .overall = true};
    int r = query(client, session, select, by, loader, error);
    loader.overall = false;
    if (r < 0)
        return r;
    return query(client, session, select, by, loader, error);
}
