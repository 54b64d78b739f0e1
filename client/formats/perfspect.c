/* PerfSpect checks almost nothing: it takes a missing value for 0, and matches rows by their place. So
 * whatever would mislead it is refused here, or left out with a note. */
#include "client/formats/perfspect.h"

#include "client/display/column_facts.h"
#include "client/formats/perfspect_names.h"
#include "client/select.h"
#include "lib/cpuset.h"
#include "lib/duration.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/timestamp.h"
#include "proto/interface.h"

/* PerfSpect throws a shorter one away. */
#define MIN_INTERVAL_NS (4500 * NS_PER_MS)
#define HOW_TO_RECORD "record with 'pmuctl start -I 5s -M basic,cache,topdown,memory,power'"

static void perfspect_done(PerfSpect *file)
{
    ARRAY_FOREACH (event, file->events)
        free(event->name);
    free(file->events.items);
    free(file->targets.items);
    resampler_done(&file->counts);
    resampler_done(&file->pressure);
    recorded_done(&file->recorded);
}

DEFINE_SCOPED_VALUE(PerfSpect, perfspect_done)

static int check_selection(const json_t *select, Error *error)
{
    const char *step = json_get_string(select, "step");
    int64_t step_ns = 0;
    if (step && (duration_parse(step, &step_ns, NULL) < 0 || step_ns != PERFSPECT_INTERVAL_NS))
        return error_set(error, ERROR_USAGE, "PerfSpect needs intervals of 5s, and gets them; leave --step out");
    if (json_object_get(select, "metrics"))
        return error_set(error, ERROR_USAGE, "PerfSpect works out its own metrics from events; leave -M out");
    if (json_object_get(select, "sort") || json_object_get(select, "top"))
        return error_set(error, ERROR_USAGE,
                         "PerfSpect needs the same rows in every interval; use --cgroup in place of --sort and --top");
    return 0;
}

static int choose_mode(PerfSpect *file, json_t *select, Error *error)
{
    Scope by;
    int r = recorded_scope(&file->recorded, select, &by, error);
    if (r < 0)
        return r;
    if (by != SCOPE_SYSTEM && by != SCOPE_SOCKET && by != SCOPE_CPU && by != SCOPE_CGROUP)
        return error_set(error, ERROR_USAGE, "PerfSpect has no mode by %s; use --by system, socket, cpu or cgroup",
                         scope_names[by]);
    if (by != SCOPE_CGROUP && json_object_get(select, "cgroups"))
        return error_set(error, ERROR_USAGE, "PerfSpect would take the cgroups for the whole machine; use --by cgroup");
    if (by != SCOPE_CGROUP && !file->recorded.has_cpus)
        return error_set(error, ERROR_USAGE, "session '%s' does not count the machine; %s", file->recorded.name,
                         file->recorded.has_cgroups ? "use --by cgroup" : HOW_TO_RECORD);
    file->by = by;
    json_object_del(select, "step");
    json_object_set_new(select, "monotonic", json_true());
    select_set_scope(select, by);
    file->counts.skips_late_targets = by == SCOPE_CGROUP;
    if (by != SCOPE_CGROUP)
        select_cpus_and_boxes(select);
    return 0;
}

static int check_machine(PerfSpect *file, Error *error)
{
    const json_t *machine = file->recorded.machine;
    const char *cpuid = json_get_string(machine, "cpuid") ?: "unknown";
    file->architecture = perfspect_architecture(cpuid);
    if (!file->architecture)
        return error_set(error, ERROR_USAGE,
                         "PerfSpect has formulas only for Xeons from Broadwell to Emerald Rapids and Sierra Forest, "
                         "and session '%s' is from a %s; 'export csv' has pmud's own metrics",
                         file->recorded.name, cpuid);
    int64_t sockets = json_get_integer(machine, "sockets"), cores = json_get_integer(machine, "cores");
    if (sockets < 1 || cores < sockets || cores > CPUSET_SIZE)
        return interface_malformed(error, "no machine has that many sockets and cores");
    if (json_get_integer(machine, "tsc_hz") <= 0)
        return error_set(error, ERROR_USAGE, "PerfSpect needs the TSC's frequency, which pmud could not find");
    return 0;
}

static void select_events(const PerfSpect *file, json_t *select)
{
    SCOPED(json_decref) json_t *events = recorded_events(&file->recorded);
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *column = json_array_get(events, i);
        if (file->by != SCOPE_CGROUP || !text_equal(json_get_string(column, "kind"), "uncore"))
            json_array_append(names, json_object_get(column, "name"));
    }
    json_object_set_new(select, "events", names);
}

static bool is_counted(const Resampler *counts, size_t column)
{
    ARRAY_FOREACH (target, counts->targets)
        if ((*target)->columns[column].count > 0)
            return true;
    return false;
}

static const PerfSpectEvent *find_event(const PerfSpect *file, const char *name)
{
    ARRAY_FOREACH (event, file->events)
        if (text_equal(event->name, name))
            return event;
    return NULL;
}

/* Before Ice Lake, a top-down formula has one branch for SMT and one without, and PerfSpect skips it unless it finds
 * the events of both. Those of the branch that it does not take follow from the others. */
static void add_untaken_branch(PerfSpect *file)
{
    static const struct {
        bool smt;
        const char *name, *source;
        double divisor;
    } derived[] = {
        {true, "INT_MISC.RECOVERY_CYCLES", "INT_MISC.RECOVERY_CYCLES_ANY", 2},
        {false, "INT_MISC.RECOVERY_CYCLES_ANY", "INT_MISC.RECOVERY_CYCLES", 1},
        {false, "CPU_CLK_UNHALTED.THREAD_ANY", "cpu-cycles", 1},
    };
    if (!find_event(file, "UOPS_RETIRED.RETIRE_SLOTS"))
        return;
    for (size_t i = 0; i < LENGTH_OF(derived); i++) {
        const PerfSpectEvent *source = find_event(file, derived[i].source);
        if (!source || derived[i].smt != json_get_bool(file->recorded.machine, "smt") ||
            find_event(file, derived[i].name))
            continue;
        PerfSpectEvent event = *source;
        event.name = xstrdup(derived[i].name);
        event.scale = derived[i].divisor;
        ARRAY_PUSH(file->events, event);
    }
}

static void take_event(PerfSpect *file, size_t index, const json_t *column, Strings *unnamed)
{
    bool has_slots = recorded_column(&file->recorded, "slots");
    SCOPED(free) char *name = perfspect_event_name(column, file->architecture, has_slots);
    if (!name && !text_equal(json_get_string(column, "kind"), "software"))
        strings_add(unnamed, file->counts.columns.items[index]);
    if (!name || find_event(file, name))
        return;
    bool uncore = text_equal(json_get_string(column, "kind"), "uncore"), by_box = uncore && !strchr(name, '/');
    double scale = json_number_value(json_object_get(column, "scale"));
    ARRAY_PUSH(file->events, (PerfSpectEvent){.name = STEAL(name),
                                              .column = index,
                                              .uncore = uncore,
                                              .by_box = by_box,
                                              .scale = by_box && scale > 0 ? scale : 1,
                                              .unit = by_box ? "" : json_get_string(column, "unit") ?: ""});
}

static void take_events(PerfSpect *file, const char *kind, Strings *unnamed)
{
    for (size_t i = 0; i < file->counts.columns.count; i++) {
        const json_t *column = recorded_column(&file->recorded, file->counts.columns.items[i]);
        if (text_equal(json_get_string(column, "kind"), kind) && is_counted(&file->counts, i))
            take_event(file, i, column, unnamed);
    }
}

static int name_events(PerfSpect *file, Error *error)
{
    SCOPED(strings_done) Strings unnamed = {0};
    take_events(file, "core", &unnamed);
    take_events(file, "software", &unnamed);
    add_untaken_branch(file);
    take_events(file, "uncore", &unnamed);
    SCOPED(free) char *list = strings_join(&unnamed, ", ");
    if (unnamed.count > 0)
        log_warning("left out, since PerfSpect has no name for them: %s", list);
    if (file->events.count == 0)
        return error_set(error, ERROR_USAGE, "session '%s' counted none of PerfSpect's events; " HOW_TO_RECORD,
                         file->recorded.name);
    return 0;
}

static int count_intervals(PerfSpect *file, Error *error)
{
    const Resampler *counts = &file->counts;
    int64_t rest_ns = counts->measured_ns % PERFSPECT_INTERVAL_NS;
    file->intervals = counts->measured_ns / PERFSPECT_INTERVAL_NS + (rest_ns > MIN_INTERVAL_NS);
    if (file->intervals == 0)
        return error_set(error, ERROR_USAGE, "PerfSpect needs at least 5 s, and only %.1f s were measured",
                         (double)rest_ns / NS_PER_S);
    if (rest_ns >= 50 * NS_PER_MS && rest_ns <= MIN_INTERVAL_NS)
        log_warning("the last %.1f s are left out, since PerfSpect takes whole intervals of 5 s",
                    (double)rest_ns / NS_PER_S);
    if (counts->longest_ns > PERFSPECT_INTERVAL_NS * 3 / 2)
        log_warning("intervals of up to %.0f s are spread evenly over PerfSpect's of 5 s, so only its means hold",
                    (double)counts->longest_ns / NS_PER_S);
    if (counts->has_gaps)
        log_warning("times when nothing was measured are cut out, so PerfSpect's later times are early");
    return 0;
}

static int refuse_hole(const PerfSpect *file, const char *target, size_t column, size_t slice, Error *error)
{
    return error_set(error, ERROR_USAGE,
                     "%s%s has no value of %s in the 5 s from %s, which PerfSpect would take for 0; choose other times "
                     "with --since and --until, or other events with -e",
                     file->by == SCOPE_CGROUP || strchr(target, '@') ? "" : "CPU ", target,
                     file->counts.columns.items[column], timestamp_format(file->counts.starts_ns.items[slice]).text);
}

/* A cgroup must have every event, and a CPU or box those that it has at all. */
static int check_target(const PerfSpect *file, const SlicedTarget *target, Error *error)
{
    ARRAY_FOREACH (event, file->events) {
        size_t hole = sliced_find_hole(target, event->column, file->intervals);
        if (hole < file->intervals && (file->by == SCOPE_CGROUP || target->columns[event->column].count > 0))
            return refuse_hole(file, target->name, event->column, hole, error);
    }
    return 0;
}

/* Where cgroups come and go, those that were there throughout are still worth having. The last one that is left out
 * serves as the example. */
static int choose_cgroups(PerfSpect *file, Error *error)
{
    const Resampler *counts = &file->counts;
    ARRAY_FOREACH (target, counts->targets) {
        int r = check_target(file, *target, error);
        if (r == 0)
            ARRAY_PUSH(file->targets, *target);
    }
    if (counts->last_late_target)
        refuse_hole(file, counts->last_late_target, file->events.items[0].column, /* slice */ 0, error);
    if (file->targets.count == 0)
        return ERROR_USAGE;
    size_t all = counts->targets.count + counts->late_targets.count;
    if (file->targets.count < all)
        log_warning("%zu of %zu cgroups left out: %s", all - file->targets.count, all, error->message);
    return 0;
}

/* PerfSpect works the number of CPUs out from the cores, and divides by it. */
static int choose_cpus(PerfSpect *file, Error *error)
{
    const json_t *machine = file->recorded.machine;
    int sockets = json_get_integer(machine, "sockets"), counted = 0;
    int assumed = json_get_integer(machine, "cores") / sockets * sockets * (json_get_bool(machine, "smt") ? 2 : 1);
    ARRAY_FOREACH (target, file->counts.targets) {
        int r = check_target(file, *target, error);
        if (r < 0)
            return r;
        ARRAY_PUSH(file->targets, *target);
        counted += !strchr((*target)->name, '@');
    }
    if (counted != assumed && !file->events.items[0].uncore)
        return error_set(
            error, ERROR_USAGE,
            "PerfSpect would assume %d CPUs, and session '%s' counts %d; with every CPU online, " HOW_TO_RECORD,
            assumed, file->recorded.name, counted);
    return 0;
}

/* The machine's pressure would mislead beside a cgroup's counts. */
static int read_pressure(PerfSpect *file, const Export *counts, Error *error)
{
    SCOPED(json_decref) json_t *names = json_array();
    for (const ColumnFacts *facts = column_facts; facts->name; facts++) {
        if (!facts->resource)
            continue;
        if (file->by == SCOPE_CGROUP || !recorded_column(&file->recorded, facts->name))
            return 0;
        json_array_append_new(names, json_string(facts->name));
    }
    assert(json_array_size(names) == 3); /* PerfSpect expects CPU, memory and I/O, in that order. */
    SCOPED(json_decref) json_t *select = json_copy(counts->select);
    json_object_del(select, "boxes");
    select_set_scope(select, SCOPE_SYSTEM);
    json_object_set(select, "events", names);
    Export export = *counts;
    export.select = select;
    int r = export_rows(&export, resampler_add, &file->pressure, error);

    const Resampler *pressure = &file->pressure;
    bool whole = pressure->targets.count == 1 && pressure->starts_ns.count > 0 &&
                 pressure->starts_ns.items[0] == file->counts.starts_ns.items[0];
    for (size_t i = 0; whole && i < pressure->columns.count; i++)
        whole = sliced_find_hole(pressure->targets.items[0], i, file->intervals) == file->intervals;
    if (!whole) {
        resampler_done(&file->pressure);
        file->pressure = (Resampler){0};
    }
    return r;
}

static int write_perfspect(const Export *given, Error *error)
{
    SCOPED(perfspect_done)
    PerfSpect file = {.counts.slice_ns = PERFSPECT_INTERVAL_NS, .pressure.slice_ns = PERFSPECT_INTERVAL_NS};
    int r = check_selection(given->select, error);
    if (r == 0)
        r = recorded_read(given, &file.recorded, error);
    if (r == 0)
        r = check_machine(&file, error);
    if (r == 0)
        r = choose_mode(&file, given->select, error);
    if (r < 0)
        return r;
    if (!json_object_get(given->select, "events"))
        select_events(&file, given->select);

    Export export = *given;
    export.session = file.recorded.name;
    r = export_rows(&export, resampler_add, &file.counts, error);
    if (r == 0)
        r = count_intervals(&file, error);
    if (r == 0)
        r = name_events(&file, error);
    if (r == 0 && file.by == SCOPE_CGROUP)
        r = choose_cgroups(&file, error);
    else if (r == 0)
        r = choose_cpus(&file, error);
    if (r == 0)
        r = read_pressure(&file, &export, error);
    if (r < 0)
        return r;
    return perfspect_write_file(&file, export.output, error);
}

static const Format perfspect_format = {
    .name = "perfspect", .summary = "The perfstat.csv that PerfSpect 1.x post-processes", .write = write_perfspect};
REGISTER_FORMAT(perfspect_format);
