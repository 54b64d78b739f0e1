#include "client/formats/resample.h"

#include "lib/clock.h"

#define MAX_SLICES_HELD (16 << 20)
#define MIN_GAP_NS NS_PER_MS
/* The relative error of times that were summed as floats. */
#define ROUNDING 1e-4

static SlicedTarget *find_target(Resampler *resampler, const char *name)
{
    SlicedTarget *target = map_get_named(&resampler->targets_by_name, name);
    if (target)
        return target;
    target = *ARRAY_PUSH(resampler->targets, xcalloc(1, sizeof(*target)));
    target->name = xstrdup(name);
    target->columns = xcalloc(resampler->columns.count + 1, sizeof(*target->columns));
    map_put_named(&resampler->targets_by_name, target->name, target);
    return target;
}

static bool is_late(const Resampler *resampler, const char *name)
{
    return resampler->skips_late_targets && resampler->interval_start_ns >= resampler->slice_ns &&
           !map_get_named(&resampler->targets_by_name, name);
}

static void count_late(Resampler *resampler, const char *name)
{
    uint64_t hash = name_hash(name);
    if (hash_set_has(&resampler->late_targets, hash))
        return;
    hash_set_add(&resampler->late_targets, hash);
    free(resampler->last_late_target);
    resampler->last_late_target = xstrdup(name);
}

/* An interval is as long as its longest record, since a target may have existed for only part of a rollup. */
static void follow_time(Resampler *resampler, const Record *record)
{
    if (record->monotonic_ns != resampler->monotonic_ns) {
        int64_t gap_ns = record->monotonic_ns - record->length_ns - resampler->monotonic_ns;
        resampler->has_gaps |= resampler->measured_ns > 0 && llabs(gap_ns) >= MIN_GAP_NS;
        resampler->interval_start_ns = resampler->measured_ns;
        resampler->monotonic_ns = record->monotonic_ns;
    }
    resampler->measured_ns = MAX(resampler->measured_ns, resampler->interval_start_ns + record->length_ns);
    resampler->longest_ns = MAX(resampler->longest_ns, record->length_ns);
    for (int64_t cut_ns = resampler->starts_ns.count * resampler->slice_ns; cut_ns < resampler->measured_ns;
         cut_ns += resampler->slice_ns)
        ARRAY_PUSH(resampler->starts_ns, record->time_ns - (resampler->measured_ns - cut_ns));
}

static void share_out(Resampler *resampler, SlicedTarget *target, size_t column, const Record *record)
{
    const Value *value = &record->values[column];
    int64_t end_ns = resampler->interval_start_ns + record->length_ns;
    for (int64_t from_ns = resampler->interval_start_ns, until_ns; from_ns < end_ns; from_ns = until_ns) {
        size_t index = from_ns / resampler->slice_ns;
        until_ns = MIN(end_ns, (int64_t)(index + 1) * resampler->slice_ns);
        for (; target->columns[column].count <= index; resampler->slices_held++)
            ARRAY_PUSH(target->columns[column], (Slice){0});
        if (value->quality > QUALITY_SCALED)
            continue;
        Slice *slice = &target->columns[column].items[index];
        double seconds = (double)(until_ns - from_ns) / NS_PER_S;
        slice->count += value->real * ((double)(until_ns - from_ns) / record->length_ns);
        slice->known_s += seconds;
        slice->running_s += seconds * value->coverage / 1e6;
    }
}

int resampler_add(void *context, const RecordBatch *batch, Error *error)
{
    Resampler *resampler = context;
    for (size_t i = resampler->columns.count; i < batch->column_count; i++)
        strings_add(&resampler->columns, batch->columns[i].name);
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        size_t slices = record->length_ns / resampler->slice_ns + 1;
        if (resampler->slices_held + resampler->starts_ns.count + slices * (batch->column_count + 1) > MAX_SLICES_HELD)
            return error_set(error, ERROR_LIMIT, "that is over %d values; narrow it with --since, --until or -e",
                             MAX_SLICES_HELD);
        follow_time(resampler, record);
        if (is_late(resampler, record->target)) {
            count_late(resampler, record->target);
            continue;
        }
        SlicedTarget *target = find_target(resampler, record->target);
        for (size_t i = 0; i < batch->column_count; i++)
            if (record->values[i].present && record->values[i].quality != QUALITY_UNSUPPORTED)
                share_out(resampler, target, i, record);
    }
    return 0;
}

void resampler_done(Resampler *resampler)
{
    ARRAY_FOREACH (target, resampler->targets) {
        for (size_t i = 0; i < resampler->columns.count; i++)
            free((*target)->columns[i].items);
        free((*target)->columns);
        free((*target)->name);
        free(*target);
    }
    free(resampler->targets.items);
    free(resampler->starts_ns.items);
    map_done(&resampler->targets_by_name);
    hash_set_done(&resampler->late_targets);
    free(resampler->last_late_target);
    strings_done(&resampler->columns);
}

size_t sliced_find_hole(const SlicedTarget *target, size_t column, size_t count)
{
    size_t index = 0;
    while (index < MIN(count, target->columns[column].count) && target->columns[column].items[index].known_s > 0)
        index++;
    return index;
}

double slice_estimate(const Slice *slice, int64_t length_ns)
{
    assert(slice->known_s > 0);
    double known = slice->known_s * (double)NS_PER_S / length_ns;
    return known < 1 - ROUNDING ? slice->count / known : slice->count;
}
