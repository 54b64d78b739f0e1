/* What `perf stat -I` prints with -x, and with -j.
 *
 * The machine's rows are summed here, from its CPUs and boxes: perf's columns say how many of those a row has and for
 * how long they ran, it tells dies apart, and it shows an uncore event on the CPU that read it. */
#include <math.h>

#include "client/display/column_facts.h"
#include "client/formats/perf_row.h"
#include "client/formats/perf_shadow.h"
#include "client/formats/recorded.h"
#include "client/select.h"
#include "lib/clock.h"
#include "lib/cpuset.h"
#include "lib/log.h"
#include "lib/map.h"
#include "lib/text.h"

/* How perf lays out the rows of a scope. */
typedef struct {
    bool supported;
    const char *id_key;    /* In JSON. NULL if the rows have no id before their value. */
    const char *id_prefix; /* Before the number of a part of the machine. */
    bool has_cpu_count;
    bool by_event; /* All rows of one event come together, and not all of one id. */
} PerfMode;

static const PerfMode perf_modes[SCOPE_COUNT] = {
    [SCOPE_SYSTEM] = {.supported = true},
    [SCOPE_SOCKET] = {.supported = true, "socket", "S", .has_cpu_count = true},
    [SCOPE_NODE] = {.supported = true, "node", "N", .has_cpu_count = true},
    [SCOPE_CORE] = {.supported = true, "core", .has_cpu_count = true},
    [SCOPE_CPU] = {.supported = true, "cpu", "", .by_event = true},
    [SCOPE_CGROUP] = {.supported = true},
    [SCOPE_PID] = {.supported = true, "thread", .by_event = true},
};

typedef struct {
    Value value;
    double running_ns, enabled_ns;
    int cpus, last_cpu;
} PerfSum;

/* What one of perf's ids has gathered in the present interval. */
typedef struct {
    char *id;
    int64_t order, length_ns;
    PerfSum sums[]; /* One for each event. */
} PerfAggregate;

typedef struct {
    int socket, node, die, core;
} PerfLocation;

typedef struct {
    Output *output;
    void (*add_row)(Buffer *buffer, const PerfRow *row);
    Scope by;
    bool of_machine, timed, json;
    PerfLocation *places; /* By CPU. */
    Strings events, units;

    ARRAY(PerfAggregate *) step;
    Map step_by_id;
    int64_t monotonic_ns, previous_monotonic_ns, elapsed_ns;
    Strings incomplete; /* Events with a sum that lacks a part. */
    Buffer text;
} PerfStat;

static void clear_step(PerfStat *stat)
{
    ARRAY_FOREACH (aggregate, stat->step) {
        free((*aggregate)->id);
        free(*aggregate);
    }
    stat->step.count = 0;
    map_done(&stat->step_by_id);
}

static void perf_stat_done(PerfStat *stat)
{
    clear_step(stat);
    free(stat->step.items);
    free(stat->places);
    strings_done(&stat->events);
    strings_done(&stat->units);
    strings_done(&stat->incomplete);
    buffer_done(&stat->text);
}

DEFINE_SCOPED_VALUE(PerfStat, perf_stat_done)

static PerfLocation *read_places(const json_t *machine)
{
    PerfLocation *places = xcalloc(CPUSET_SIZE, sizeof(PerfLocation));
    const json_t *cpus = json_object_get(machine, "cpus");
    for (size_t i = 0; i < json_array_size(cpus); i++) {
        const json_t *cpu = json_array_get(cpus, i);
        places[(size_t)json_get_integer(cpu, "cpu") % CPUSET_SIZE] =
            (PerfLocation){json_get_integer(cpu, "socket"), json_get_integer(cpu, "node"),
                           MAX(json_get_integer(cpu, "die"), 0), json_get_integer(cpu, "core")};
    }
    return places;
}

static char *identify_cpu(const PerfStat *stat, int cpu, int64_t *ret_order)
{
    const PerfLocation *place = &stat->places[(size_t)cpu % CPUSET_SIZE];
    if (stat->by == SCOPE_CORE) {
        *ret_order = ((place->socket * INT64_C(0x10000) + place->die) << 24) + place->core;
        return xasprintf("S%d-D%d-C%d", place->socket, place->die, place->core);
    }
    const int numbers[SCOPE_COUNT] = {[SCOPE_SOCKET] = place->socket, [SCOPE_NODE] = place->node, [SCOPE_CPU] = cpu};
    assert(perf_modes[stat->by].id_prefix);
    *ret_order = numbers[stat->by];
    return xasprintf("%s%d", perf_modes[stat->by].id_prefix, numbers[stat->by]);
}

static char *identify(const PerfStat *stat, const Record *record, int64_t *ret_order)
{
    *ret_order = stat->step.count;
    if (stat->by == SCOPE_SYSTEM)
        return xstrdup("");
    if (stat->of_machine)
        return identify_cpu(stat, target_cpu(record->target), ret_order);
    SCOPED(free)
    char *name = stat->by == SCOPE_PID ? xasprintf("%s-%s", record->label ?: "", record->target)
                                       : xstrdup(perf_cgroup_name(record->target));
    return stat->json ? STEAL(name) : perf_escape(name, ",");
}

static PerfAggregate *find_aggregate(PerfStat *stat, const Record *record)
{
    int64_t order;
    SCOPED(free) char *id = identify(stat, record, &order);
    PerfAggregate *aggregate = map_get_named(&stat->step_by_id, id);
    if (aggregate)
        return aggregate;
    aggregate = *ARRAY_PUSH(stat->step, xcalloc(1, sizeof(PerfAggregate) + stat->events.count * sizeof(PerfSum)));
    aggregate->id = STEAL(id);
    aggregate->order = order;
    map_put_named(&stat->step_by_id, aggregate->id, aggregate);
    return aggregate;
}

static void add_to_sum(PerfSum *sum, const Value *value, int cpu, double enabled_ns)
{
    Value *total = &sum->value;
    if (sum->cpus == 0 || sum->last_cpu != cpu)
        sum->cpus++;
    sum->last_cpu = cpu;
    sum->enabled_ns += enabled_ns;
    sum->running_ns += enabled_ns * value->coverage / 1e6;
    if (!total->present) {
        *total = *value;
        return;
    }
    if (value_has_number(value) != value_has_number(total) || value->quality == QUALITY_PARTIAL)
        total->quality = QUALITY_PARTIAL;
    bool overflowed = __builtin_add_overflow(total->integer, value->integer, &total->integer);
    total->whole = (total->whole || total->real == 0) && (value->whole || !value_has_number(value)) && !overflowed;
    total->real += value->real;
}

/* A task's counters are enabled only while it is on a CPU. */
static double enabled_time(const PerfStat *stat, const Record *record)
{
    for (size_t i = 0; !stat->of_machine && i < stat->events.count; i++)
        if (column_is(stat->events.items[i], TRAIT_CLOCK) && value_has_number(&record->values[i]))
            return record->values[i].real;
    return record->length_ns;
}

static void add_record(PerfStat *stat, const Record *record)
{
    PerfAggregate *aggregate = find_aggregate(stat, record);
    aggregate->length_ns = MAX(aggregate->length_ns, record->length_ns);
    double enabled_ns = enabled_time(stat, record);
    int cpu = stat->of_machine ? target_cpu(record->target) : 0;
    for (size_t i = 0; i < stat->events.count; i++)
        if (record->values[i].present)
            add_to_sum(&aggregate->sums[i], &record->values[i], cpu, enabled_ns);
}

static PerfRow make_row(const PerfStat *stat, const PerfAggregate *aggregate, size_t event)
{
    const PerfSum *sum = &aggregate->sums[event];
    bool counted = value_has_number(&sum->value) && sum->enabled_ns > 0;
    PerfRow row = {.time_ns = stat->timed ? stat->elapsed_ns : 0,
                   .value = sum->value,
                   .unit = stat->units.items[event],
                   .event = stat->events.items[event],
                   .running_ns = counted ? llround(sum->running_ns) : 0,
                   .running_share = counted ? sum->running_ns / sum->enabled_ns : 1};
    const PerfMode *mode = &perf_modes[stat->by];
    if (stat->by == SCOPE_CGROUP)
        row.cgroup = aggregate->id;
    if (mode->id_key) {
        row.id_key = mode->id_key;
        row.id = aggregate->id;
    }
    if (mode->has_cpu_count)
        row.members = value_has_number(&sum->value) ? sum->cpus : 1; /* perf stops at the first that has no count. */
    if (column_is(row.event, TRAIT_CLOCK)) {
        row.unit = "msec";
        row.value.whole = false;
        row.value.real /= NS_PER_MS;
    }
    return row;
}

static int compare_aggregates(const void *left, const void *right)
{
    const PerfAggregate *a = *(PerfAggregate *const *)left, *b = *(PerfAggregate *const *)right;
    return (a->order > b->order) - (a->order < b->order);
}

/* Time goes by the monotonic clock. Across a restart of the machine it goes on from where it was. */
static void advance_time(PerfStat *stat)
{
    int64_t length_ns = 0, previous_ns = EXCHANGE(stat->previous_monotonic_ns, stat->monotonic_ns);
    ARRAY_FOREACH (aggregate, stat->step)
        length_ns = MAX(length_ns, (*aggregate)->length_ns);
    stat->elapsed_ns += previous_ns && previous_ns < stat->monotonic_ns ? stat->monotonic_ns - previous_ns : length_ns;
}

static void end_step(PerfStat *stat)
{
    size_t width = stat->events.count, height = stat->step.count;
    if (height == 0)
        return;
    advance_time(stat);
    qsort(stat->step.items, height, sizeof(PerfAggregate *), compare_aggregates);
    SCOPED(free) PerfRow *rows = xcalloc(width * height + 1, sizeof(PerfRow));
    for (size_t aggregate = 0; aggregate < height; aggregate++) {
        for (size_t event = 0; event < width; event++)
            rows[aggregate * width + event] = make_row(stat, stat->step.items[aggregate], event);
        perf_add_shadows(rows + aggregate * width, width, stat->step.items[aggregate]->length_ns);
    }
    bool by_event = perf_modes[stat->by].by_event;
    for (size_t i = 0; i < width * height; i++) {
        const PerfRow *row = &rows[by_event ? i % height * width + i / height : i];
        if (row->value.present)
            stat->add_row(&stat->text, row);
        if (row->value.quality == QUALITY_PARTIAL && !strings_contain(&stat->incomplete, row->event))
            strings_add(&stat->incomplete, row->event);
    }
    clear_step(stat);
}

static int take_batch(void *context, const RecordBatch *batch, Error *error)
{
    PerfStat *stat = context;
    for (size_t i = stat->events.count; i < batch->column_count; i++) {
        char *event = *ARRAY_PUSH(stat->events, text_printable(batch->columns[i].name));
        event[event_name_length(event)] = '\0';
        ARRAY_PUSH(stat->units, perf_escape(batch->columns[i].unit, ","));
    }
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        if (record->monotonic_ns != stat->monotonic_ns)
            end_step(stat);
        stat->monotonic_ns = record->monotonic_ns;
        add_record(stat, record);
    }
    return output_write(stat->output, &stat->text, error);
}

static int check_named_events(const Recorded *recorded, const json_t *lists, Error *error)
{
    SCOPED(strings_done) Strings names = {0};
    for (size_t i = 0; i < json_array_size(lists); i++)
        strings_split(&names, json_string_value(json_array_get(lists, i)), ",");
    ARRAY_FOREACH (name, names) {
        const json_t *column = recorded_column(recorded, *name);
        if (column && !column_is_event(column))
            return error_set(error, ERROR_USAGE, "'%s' is not a perf event; 'export csv' has it", *name);
    }
    return 0;
}

static int choose_events(const Recorded *recorded, json_t *select, Error *error)
{
    if (json_object_get(select, "metrics"))
        return error_set(error, ERROR_USAGE, "perf's rows are events; choose them with -e, or use 'export csv' for -M");
    if (json_object_get(select, "events"))
        return check_named_events(recorded, json_object_get(select, "events"), error);
    SCOPED(json_decref) json_t *events = recorded_events(recorded);
    if (json_array_size(events) == 0)
        return error_set(error, ERROR_USAGE, "session '%s' counts no perf event; use 'export csv'", recorded->name);
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(events); i++)
        json_array_append(names, json_object_get(json_array_get(events, i), "name"));
    return json_object_set_new(select, "events", names);
}

static int choose_scope(PerfStat *stat, const Recorded *recorded, json_t *select, Error *error)
{
    Scope by;
    int r = recorded_scope(recorded, select, &by, error);
    if (r < 0)
        return r;
    if (!perf_modes[by].supported)
        return error_set(error, ERROR_USAGE, "perf has no rows by %s; use 'export csv'%s", scope_names[by],
                         scope_infos[by].role == DIVIDES_TIME ? ", or --since and --until" : "");
    stat->by = by;
    stat->of_machine = scope_divides_machine(by) && recorded->has_cpus && !json_object_get(select, "cgroups");
    if (stat->of_machine && (json_object_get(select, "sort") || json_object_get(select, "top")))
        return error_set(error, ERROR_USAGE, "perf lists CPUs in order; --sort and --top need --by cgroup or pid here");
    select_set_scope(select, by);
    json_object_set_new(select, "monotonic", json_true());
    if (stat->of_machine)
        select_cpus_and_boxes(select);
    return 0;
}

static int write_perf(const Export *given, bool json, Error *error)
{
    SCOPED(perf_stat_done)
    PerfStat stat = {.output = given->output,
                     .add_row = json ? perf_row_add_json : perf_row_add_csv,
                     .json = json,
                     .timed = !json_get_bool(given->invocation->options, "totals")};
    if (!stat.timed && !text_equal(json_get_string(given->select, "step") ?: "all", "all"))
        return error_set(error, ERROR_USAGE, "--totals has no intervals; leave --step out");
    if (!stat.timed)
        json_object_set_new(given->select, "step", json_string("all"));
    SCOPED(recorded_done) Recorded recorded = {0};
    int r = recorded_read(given, &recorded, error);
    if (r == 0)
        r = choose_scope(&stat, &recorded, given->select, error);
    if (r == 0)
        r = choose_events(&recorded, given->select, error);
    if (r < 0)
        return r;

    stat.places = read_places(recorded.machine);
    Export export = *given;
    export.session = recorded.name;
    r = export_rows(&export, take_batch, &stat, error);
    if (r < 0)
        return r;
    end_step(&stat);
    SCOPED(free) char *incomplete = strings_join(&stat.incomplete, ", ");
    if (stat.incomplete.count > 0)
        log_warning("some values of %s are partial, which perf's format cannot say; 'export csv' does", incomplete);
    return output_write(stat.output, &stat.text, error);
}

static int write_csv(const Export *export, Error *error)
{
    return write_perf(export, /* json */ false, error);
}

static int write_json(const Export *export, Error *error)
{
    return write_perf(export, /* json */ true, error);
}

static const Option perf_options[] = {
    {"totals", 0, OPTION_FLAG, NULL, "perf-csv, perf-json: totals with no time column, as perf prints without -I"},
    {0},
};

static const Format perf_csv_format = {
    .name = "perf-csv", .summary = "What 'perf stat -I -x,' prints", .options = perf_options, .write = write_csv};
static const Format perf_json_format = {
    .name = "perf-json", .summary = "What 'perf stat -I -j' prints", .options = perf_options, .write = write_json};
REGISTER_FORMAT(perf_csv_format);
REGISTER_FORMAT(perf_json_format);
