/* Counters, phases and marks as Chrome trace events, alone or inside another program's trace. */
#include "client/formats/format.h"
#include "client/formats/trace_file.h"
#include "client/formats/trace_profile.h"
#include "client/formats/trace_writer.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/log.h"
#include "lib/map.h"
#include "lib/text.h"
#include "lib/timestamp.h"

/* The session's own process has the marks, and lanes for spans. Each target is a process after those. */
#define MAX_LANES 1024
#define MARKS_TRACK ((TraceTrack){TRACE_OWN_PID, TRACE_OWN_PID})
#define FIRST_TARGET_PID (TRACE_OWN_PID + 1 + MAX_LANES)

#define MAX_OOM_KILLS 10000
#define MIN_GAP_NS NS_PER_MS
/* A target that returns after one to two times this many others gets a second process. */
#define MAX_RECENT_PROCESSES 65536

typedef struct {
    int pid;
    char name[];
} TargetProcess;

typedef struct {
    char *label; /* NULL for a time without measurements. */
    int64_t start_ns, end_ns;
} TraceSpan;

typedef struct {
    const Export *export;
    TraceWriter writer;
    /* Of the scope that is being written, by name. When the first map is full, it replaces the second. */
    Map recent_processes, older_processes;
    int process_count;
    ARRAY(TraceSpan) spans;
    int64_t since_ns, until_ns; /* Wall times. */
    int64_t first_ns, last_ns;  /* Of the counters; 0 if there are none. */
    int64_t previous_ns;        /* Of the last record of this scope. */
    int64_t measured_until_ns;
    bool has_marks;
    /* The commands or processes that had a record in this step and in the one before, by their pids in the trace. */
    Map active, active_before;
    int64_t step_end_ns, step_before_end_ns;
    Strings rate_names, rate_units; /* The counters that are 0 while one is idle. */
} TraceExport;

static void forget_processes(Map *processes)
{
    MAP_FOREACH (entry, processes)
        free(entry->value);
    map_done(processes);
}

static void trace_export_done(TraceExport *trace)
{
    forget_processes(&trace->recent_processes);
    forget_processes(&trace->older_processes);
    ARRAY_FOREACH (span, trace->spans)
        free(span->label);
    free(trace->spans.items);
    map_done(&trace->active);
    map_done(&trace->active_before);
    strings_done(&trace->rate_names);
    strings_done(&trace->rate_units);
    trace_done(&trace->writer);
}

DEFINE_SCOPED_VALUE(TraceExport, trace_export_done)

static TargetProcess *add_process(TraceExport *trace, const Record *record)
{
    TargetProcess *process = xcalloc(1, sizeof(*process) + strlen(record->target) + 1);
    process->pid = FIRST_TARGET_PID + trace->process_count++;
    strcpy(process->name, record->target);

    SCOPED(free) char *label = record->label ? xasprintf(" (%s)", record->label) : xstrdup("");
    SCOPED(free)
    char *name = record->scope == SCOPE_SYSTEM
                     ? xstrdup("pmud: system")
                     : xasprintf("pmud: %s %s%s", scope_names[record->scope], record->target, label);
    trace_name_process(&trace->writer, process->pid, name);
    return process;
}

static int find_process(TraceExport *trace, const Record *record)
{
    TargetProcess *process = map_get_named(&trace->recent_processes, record->target);
    if (process)
        return process->pid;
    process = map_remove_named(&trace->older_processes, record->target);
    if (!process)
        process = add_process(trace, record);
    if (trace->recent_processes.count == MAX_RECENT_PROCESSES) {
        forget_processes(&trace->older_processes);
        trace->older_processes = EXCHANGE(trace->recent_processes, (Map){0});
    }
    map_put_named(&trace->recent_processes, process->name, process);
    return process->pid;
}

/* Counts become rates, since phases cut intervals to any length. */
static void add_value(TraceExport *trace, int pid, const Record *record, const BatchColumn *column, const Value *value)
{
    int64_t start_ns = record->monotonic_ns - record->length_ns;
    bool count = !column->metric && !column->gauge;
    if (value_has_number(value)) {
        char unit[64];
        snprintf(unit, sizeof(unit), "%s%s", count || *column->unit ? column->unit : "value", count ? "/s" : "");
        trace_counter(&trace->writer, pid, column->name, unit, start_ns,
                      count ? value->real * NS_PER_S / MAX(record->length_ns, 1) : value->real);
    } else if (value->present && value->quality == QUALITY_UNKNOWN) {
        /* A counter's track cannot have a hole, so this says that the value which it shows is stale. */
        SCOPED(free) char *name = xasprintf("%s unknown", column->name);
        trace_instant(&trace->writer, (TraceTrack){pid, pid}, "unknown", name, start_ns);
    }
}

static void list_rates(TraceExport *trace, const RecordBatch *batch)
{
    for (const BatchColumn *column = batch->columns; column < batch->columns + batch->column_count; column++) {
        bool count = !column->metric && !column->gauge;
        if (!count && !text_equal(column->unit, "CPUs") && !text_equal(strrchr(column->unit, '/'), "/s"))
            continue;
        strings_add(&trace->rate_names, column->name);
        ARRAY_PUSH(trace->rate_units, xasprintf("%s%s", column->unit, count ? "/s" : ""));
    }
}

/* An idle command has no record, and a viewer would draw its last values on. */
static void end_activity_step(TraceExport *trace)
{
    MAP_FOREACH (entry, &trace->active_before)
        for (size_t i = 0; i < trace->rate_names.count; i++)
            trace_counter(&trace->writer, (int)entry->key, trace->rate_names.items[i], trace->rate_units.items[i],
                          trace->step_before_end_ns, 0);
    map_done(&trace->active_before);
    trace->active_before = EXCHANGE(trace->active, (Map){0});
    trace->step_before_end_ns = trace->step_end_ns;
}

static void follow_activity(TraceExport *trace, const RecordBatch *batch, const Record *record, int pid)
{
    if (trace->step_end_ns == 0)
        list_rates(trace, batch);
    if (record->monotonic_ns != trace->step_end_ns)
        end_activity_step(trace);
    trace->step_end_ns = record->monotonic_ns;
    if (record->monotonic_ns - record->length_ns - trace->step_before_end_ns < MIN_GAP_NS)
        map_remove(&trace->active_before, pid);
    map_put(&trace->active, pid, trace);
}

static int add_counters(void *context, const RecordBatch *batch, Error *error)
{
    TraceExport *trace = context;
    trace->since_ns = batch->since_ns;
    trace->until_ns = batch->until_ns;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        if (record->monotonic_ns < trace->previous_ns)
            return error_set(error, ERROR_USAGE,
                             "the machine restarted, and CLOCK_MONOTONIC with it; take one boot, as with --since %s",
                             timestamp_format(record->time_ns - record->length_ns).text);
        if (trace->last_ns == 0)
            trace->first_ns = record->monotonic_ns - record->length_ns;
        trace->last_ns = MAX(trace->last_ns, record->monotonic_ns);
        trace->previous_ns = record->monotonic_ns;
        int pid = find_process(trace, record);
        if (record->scope == SCOPE_COMMAND || record->scope == SCOPE_PROCESS)
            follow_activity(trace, batch, record, pid);
        for (size_t i = 0; i < batch->column_count; i++)
            add_value(trace, pid, record, &batch->columns[i], &record->values[i]);
    }
    return output_write(trace->export->output, &trace->writer.text, error);
}

/* `by` is SCOPE_COUNT for the user's scope. */
static int add_scope(TraceExport *trace, Scope by, Error *error)
{
    forget_processes(&trace->recent_processes);
    forget_processes(&trace->older_processes);
    trace->previous_ns = 0;
    SCOPED(json_decref) json_t *select = json_copy(trace->export->select);
    json_object_set_new(select, "monotonic", json_true());
    if (by != SCOPE_COUNT)
        select_set_scope(select, by);
    Export export = *trace->export;
    export.select = select;
    int r = export_rows(&export, add_counters, trace, error);
    while (trace->active.count + trace->active_before.count > 0)
        end_activity_step(trace);
    return r;
}

static int add_devices(TraceExport *trace, ScopeSet scopes, Error *error)
{
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++) {
        if (!(scopes & SCOPE_BIT(scope)))
            continue;
        int r = add_scope(trace, scope, error);
        bool has_none = r == ERROR_USAGE && trace->previous_ns == 0; /* The machine had no such device. */
        if (r < 0 && !has_none)
            return r;
    }
    return 0;
}

/* Only phases that are narrowed to one process overlap, so the span that an interval continues is a recent one. */
static void extend_phase(TraceExport *trace, const char *label, int64_t start_ns, int64_t end_ns)
{
    for (size_t back = 1; back <= MIN(trace->spans.count, MAX_LANES); back++) {
        TraceSpan *span = &trace->spans.items[trace->spans.count - back];
        if (span->end_ns == start_ns && text_equal(span->label, label)) {
            span->end_ns = end_ns;
            return;
        }
    }
    ARRAY_PUSH(trace->spans, (TraceSpan){xstrdup(label), start_ns, end_ns});
}

static int gather_spans(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    TraceExport *trace = context;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        int64_t start_ns = record->monotonic_ns - record->length_ns;
        if (trace->measured_until_ns && start_ns - trace->measured_until_ns >= MIN_GAP_NS)
            ARRAY_PUSH(trace->spans, (TraceSpan){NULL, trace->measured_until_ns, start_ns});
        trace->measured_until_ns = MAX(trace->measured_until_ns, record->monotonic_ns);
        if (!text_equal(record->target, "-"))
            extend_phase(trace, record->target, start_ns, record->monotonic_ns);
    }
    return 0;
}

static int compare_starts(const void *left, const void *right)
{
    const TraceSpan *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Each span takes the first lane that is free. */
static void lay_out_spans(TraceExport *trace)
{
    int64_t busy_until_ns[MAX_LANES] = {0};
    if (trace->spans.count > 0)
        qsort(trace->spans.items, trace->spans.count, sizeof(TraceSpan), compare_starts);
    ARRAY_FOREACH (span, trace->spans) {
        int lane = 0;
        while (lane < MAX_LANES - 1 && busy_until_ns[lane] > span->start_ns)
            lane++;
        TraceTrack track = {TRACE_OWN_PID, TRACE_OWN_PID + 1 + lane};
        if (busy_until_ns[lane] == 0)
            trace_name_thread(&trace->writer, track, "phases");
        busy_until_ns[lane] = span->end_ns;
        trace_span(&trace->writer, track, span->label ? "phase" : "gap", span->label ?: "not measured", span->start_ns,
                   span->end_ns - span->start_ns);
    }
}

static int add_phases(TraceExport *trace, Error *error)
{
    const json_t *chosen = trace->export->select;
    SCOPED(json_decref)
    json_t *select = json_pack("{ss sb sO? sO?}", "by", "phase", "monotonic", true, "since",
                               json_object_get(chosen, "since"), "until", json_object_get(chosen, "until"));
    Export phases = *trace->export;
    phases.select = select;
    int r = export_rows(&phases, gather_spans, trace, error);
    lay_out_spans(trace);
    return r;
}

static void add_marks(TraceExport *trace, const json_t *marks, const char *category)
{
    const json_t *select = trace->export->select;
    for (size_t i = 0; i < json_array_size(marks); i++) {
        const json_t *mark = json_array_get(marks, i);
        int64_t wall_ns = json_get_integer(mark, "time_ns");
        if ((json_object_get(select, "since") && wall_ns < trace->since_ns) ||
            (json_object_get(select, "until") && wall_ns > trace->until_ns))
            continue;
        if (!trace->has_marks)
            trace_name_thread(&trace->writer, MARKS_TRACK, "marks");
        trace->has_marks = true;
        trace_instant(&trace->writer, MARKS_TRACK, category, json_get_string(mark, "text"),
                      json_get_integer(mark, "monotonic_ns"));
    }
}

static int add_oom_kills(TraceExport *trace, Error *error)
{
    const Export *export = trace->export;
    int64_t since_ns = json_object_get(export->select, "since") ? trace->since_ns : INT64_MIN;
    int64_t until_ns = json_object_get(export->select, "until") ? MAX(trace->until_ns, since_ns) : INT64_MAX;
    SCOPED(json_decref) json_t *kills = NULL;
    int r = session_oom_kills(export->invocation->client, export->session, since_ns, until_ns, MAX_OOM_KILLS, &kills,
                              error);
    if (json_array_size(kills) == MAX_OOM_KILLS)
        log_warning("the trace has only the latest %d OOM kills; take a shorter range for the others", MAX_OOM_KILLS);
    add_marks(trace, kills, "oom_kill");
    return r;
}

/* `shown` is the reply of Show. */
static int add_events(TraceExport *trace, const json_t *shown, Error *error)
{
    SCOPED(free) char *title = xasprintf("pmud: session %s", trace->export->session);
    trace_name_process(&trace->writer, TRACE_OWN_PID, title);
    int r = add_scope(trace, SCOPE_COUNT, error);
    if (r == 0 && trace->last_ns)
        r = add_devices(trace, select_device_scopes(trace->export->select, shown), error);
    if (r == 0 && trace->last_ns)
        r = add_phases(trace, error);
    if (r == 0)
        r = add_oom_kills(trace, error);
    if (r < 0)
        return r;
    add_marks(trace, json_object_get(shown, "marks"), "mark");
    return trace_add_profile(trace->export, &trace->writer, error);
}

static void check_overlap(const TraceExport *trace, const TraceFile *other, const char *path)
{
    double first_us = (double)trace->first_ns / NS_PER_US, last_us = (double)trace->last_ns / NS_PER_US;
    if (trace->last_ns && other->first_us <= other->last_us && (other->first_us > last_us || other->last_us < first_us))
        log_warning("%s covers %.3f s to %.3f s and the session %.3f s to %.3f s of CLOCK_MONOTONIC, so they do not "
                    "overlap; is it from another run, or on another clock?",
                    path, other->first_us / 1e6, other->last_us / 1e6, first_us / 1e6, last_us / 1e6);
}

static int copy_text(Output *output, const TraceFile *file, size_t from, size_t to, Error *error)
{
    return output_write(output, &(Buffer){.items = file->text.items + from, .count = to - from}, error);
}

static TraceFile empty_trace(void)
{
    TraceFile file = {0};
    buffer_add(&file.text, "{\"traceEvents\":[");
    file.events_end = file.text.count;
    buffer_add(&file.text, "\n]}\n");
    return file;
}

static int write_trace(const Export *given, Error *error)
{
    const char *path = json_get_string(given->invocation->options, "merge");
    Scope by = SCOPE_SYSTEM;
    int r = select_read_scope(given->select, &by, error);
    if (r < 0)
        return r;
    if (scope_infos[by].role == DIVIDES_TIME)
        return error_set(error, ERROR_USAGE, "a trace is laid out by time and shows phases itself; leave --by %s out",
                         scope_names[by]);
    SCOPED(trace_file_done) TraceFile base = {0};
    SCOPED(json_decref) json_t *shown = NULL;
    if (path)
        r = trace_file_read(path, &base, error);
    else
        base = empty_trace();
    if (r == 0)
        r = export_show(given, &shown, error);
    if (r < 0)
        return r;

    Export export = *given;
    export.session = json_get_string(json_object_get(shown, "session"), "name");
    SCOPED(trace_export_done) TraceExport trace = {.export = &export, .writer.has_events = base.has_events};
    r = copy_text(export.output, &base, base.start, base.events_end, error);
    if (r == 0)
        r = add_events(&trace, shown, error);
    if (r == 0)
        r = output_write(export.output, &trace.writer.text, error);
    if (r == 0 && path)
        check_overlap(&trace, &base, path);
    if (r < 0)
        return r;
    return copy_text(export.output, &base, base.events_end, base.text.count, error);
}

static const Option trace_options[] = {
    {"merge", 0, OPTION_TEXT, "FILE", "trace: add to the events of this trace, such as VizTracer's"},
    {0},
};

static const Format trace_format = {.name = "trace",
                                    .summary = "Counters, phases, marks and stacks on a timeline, for Perfetto",
                                    .options = trace_options,
                                    .write = write_trace};
REGISTER_FORMAT(trace_format);
