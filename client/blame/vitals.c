#include "client/blame/vitals.h"

#include "client/select.h"
#include "lib/clock.h"
#include "lib/text.h"

#define DISK_COLUMN "disk.busy"
#define MAX_IDLE_DISK_BUSY 0.01

static const char *const vital_columns[VITAL_COUNT] = {"swap.in", "swap.out", "memory.available"};

static float **series_of_disk(MachineVitals *vitals, const char *name)
{
    ARRAY_FOREACH (disk, vitals->disks)
        if (text_equal(disk->name, name))
            return &disk->busy;
    return &ARRAY_PUSH(vitals->disks, (DiskLoad){.name = xstrdup(name)})->busy;
}

static void set_value(const MachineVitals *vitals, float **series, const Record *record, double value)
{
    size_t step = timeline_step_at(vitals->timeline, record->time_ns);
    if (!*series)
        *series = timeline_new_series(vitals->timeline);
    if (step < vitals->timeline->steps.count && isfinite(value))
        (*series)[step] = (float)value;
}

static int take_batch(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    MachineVitals *vitals = context;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        double seconds = (double)record->length_ns / NS_PER_S;
        for (size_t i = 0; i < batch->column_count; i++) {
            double number = value_has_number(&record->values[i]) ? record->values[i].real : NAN;
            if (record->scope == SCOPE_DISK)
                set_value(vitals, series_of_disk(vitals, record->target), record, number / 1e6 / seconds);
            for (MemoryVital vital = 0; vital < VITAL_COUNT; vital++)
                if (text_equal(batch->columns[i].name, vital_columns[vital]))
                    set_value(vitals, &vitals->series[vital], record,
                              batch->columns[i].gauge ? number : number / seconds);
        }
    }
    return 0;
}

static int load_scope(MachineVitals *vitals, Scope by, const char *const *columns, size_t count, Error *error)
{
    json_t *events = json_array();
    SCOPED(json_decref) json_t *select = json_pack("{so}", "events", events);
    select_set_scope(select, by);
    for (size_t i = 0; i < count; i++)
        if (layouts_have(vitals->timeline->layouts, "columns", columns[i]))
            json_array_append_new(events, json_string(columns[i]));
    if (json_array_size(events) == 0)
        return 0;
    return timeline_query_near_victims(vitals->timeline, select, take_batch, vitals, error);
}

int vitals_load(MachineVitals *vitals, const Timeline *timeline, Error *error)
{
    *vitals = (MachineVitals){.timeline = timeline};
    int r = load_scope(vitals, SCOPE_SYSTEM, vital_columns, VITAL_COUNT, error);
    if (r < 0)
        return r;
    return load_scope(vitals, SCOPE_DISK, (const char *[]){DISK_COLUMN}, 1, error);
}

void vitals_done(MachineVitals *vitals)
{
    for (MemoryVital vital = 0; vital < VITAL_COUNT; vital++)
        free(vitals->series[vital]);
    ARRAY_FOREACH (disk, vitals->disks) {
        free(disk->name);
        free(disk->busy);
    }
    free(vitals->disks.items);
    *vitals = (MachineVitals){0};
}

double vitals_mean(const MachineVitals *vitals, MemoryVital vital, StepSpan span)
{
    return vitals->series[vital] ? series_mean(&vitals->timeline->steps, vitals->series[vital], span) : NAN;
}

double vitals_disk_busy(const MachineVitals *vitals, const char *disk, StepSpan span)
{
    ARRAY_FOREACH (load, vitals->disks)
        if (text_equal(load->name, disk))
            return series_mean(&vitals->timeline->steps, load->busy, span);
    return NAN;
}

const char *vitals_busiest_disk(const MachineVitals *vitals, StepSpan span, bool alone)
{
    const char *busiest = NULL;
    double highest = 0;
    size_t working = 0;
    ARRAY_FOREACH (disk, vitals->disks) {
        double busy = series_mean(&vitals->timeline->steps, disk->busy, span);
        working += busy > MAX_IDLE_DISK_BUSY;
        if (busy > highest) {
            highest = busy;
            busiest = disk->name;
        }
    }
    return alone && working != 1 ? NULL : busiest;
}
