#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>

#include "client/formats/perf_row.h"
#include "client/formats/perfspect.h"
#include "lib/clock.h"
#include "lib/cpuset.h"
#include "lib/text.h"

/* One row of every interval: the sum of some targets. */
typedef struct {
    const PerfSpectEvent *event;
    char *name, *id; /* The second is a CPU or cgroup, or NULL. */
    ARRAY(const SlicedTarget *) targets;
} PerfSpectLine;

typedef ARRAY(PerfSpectLine) PerfSpectLines;

static int count_pmus(const json_t *machine, const char *pattern)
{
    const json_t *pmus = json_object_get(machine, "pmus");
    int count = 0;
    for (size_t i = 0; i < json_array_size(pmus); i++)
        count += fnmatch(pattern, json_string_value(json_array_get(pmus, i)), FNM_EXTMATCH) == 0;
    return count;
}

/* Of one socket, or of all for -1. */
static CpuSet find_cpus(const json_t *machine, int socket)
{
    const json_t *cpus = json_object_get(machine, "cpus");
    CpuSet set = {0};
    for (size_t i = 0; i < json_array_size(cpus); i++)
        if (socket < 0 || json_get_integer(json_array_get(cpus, i), "socket") == socket)
            cpuset_add(&set, (size_t)json_get_integer(json_array_get(cpus, i), "cpu") % CPUSET_SIZE);
    return set;
}

static void print_sockets(const json_t *machine, FILE *out)
{
    for (int socket = 0, left = json_get_integer(machine, "sockets"); left > 0 && socket < CPUSET_SIZE; socket++) {
        CpuSet cpus = find_cpus(machine, socket);
        if (cpuset_count(&cpus) == 0)
            continue;
        fprintf(out, "Socket:%d,", socket);
        CPUSET_FOREACH (cpu, &cpus)
            fprintf(out, "%d;", cpu);
        fputc('\n', out);
        left--;
    }
}

static void print_machine(const PerfSpect *file, FILE *out)
{
    const json_t *machine = file->recorded.machine;
    int sockets = json_get_integer(machine, "sockets"), cores = json_get_integer(machine, "cores");
    SCOPED(free) char *model = text_printable(json_get_string(machine, "model") ?: "");
    SCOPED(free) char *kernel = text_printable(json_get_string(machine, "kernel") ?: "");
    fprintf(out, "SYSTEM_TSC_FREQ (MHz),%.10g,\nCORES_PER_SOCKET,%d,\nSOCKET_COUNT,%d,\nHYPERTHREADING_ON,%s,\n",
            json_get_integer(machine, "tsc_hz") / 1e6, cores / sockets, sockets,
            json_get_bool(machine, "smt") ? "True" : "False");
    fprintf(out, "IMC count,%d,\nCHAS_PER_SOCKET,%d,\nUPI count,%d,\n", count_pmus(machine, "uncore_imc_[0-9]*"),
            count_pmus(machine, "uncore_@(cha|cbox)_[0-9]*"), count_pmus(machine, "uncore_[uq]pi_[0-9]*"));
    fprintf(out, "Architecture,%s,\nModel,%s,\nkernel version,Linux version %s\n", file->architecture, model, kernel);
    print_sockets(machine, out);

    const json_t *intervals = json_object_get(json_object_get(machine, "tunables"), "mux_interval_ms");
    int64_t asked_ms = json_get_integer(file->recorded.spec, "mux_interval_ns") / NS_PER_MS;
    fprintf(out, "Perf event mux Interval ms,%" PRId64 ",\n", (int64_t)json_get_integer(intervals, "cpu") ?: asked_ms);
}

static char *cgroup_id(const SlicedTarget *target)
{
    return perf_escape(perf_cgroup_name(target->name), ",=#");
}

/* PerfSpect names its files after these, so each is free of slashes and unlike the others. */
static char *cgroup_alias(const char *id, const Strings *taken)
{
    char *alias = xstrdup(text_equal(id, "/") ? "root" : id);
    for (char *slash = strchr(alias, '/'); slash; slash = strchr(slash, '/'))
        *slash = '-';
    while (strings_contain(taken, alias))
        free(EXCHANGE(alias, xasprintf("%s_", alias)));
    return alias;
}

/* PerfSpect takes one range, or single CPUs. */
static void print_cpuset(const CpuSet *cpus, FILE *out)
{
    SCOPED(free) char *list = cpuset_format(cpus);
    if (!strchr(list, ',')) {
        fprintf(out, "%s,", list);
        return;
    }
    CPUSET_FOREACH (cpu, cpus)
        fprintf(out, "%d%c", cpu, cpuset_next(cpus, cpu + 1) < 0 ? ',' : '+');
}

static void print_cgroups(const PerfSpect *file, FILE *out)
{
    if (file->by != SCOPE_CGROUP) {
        fputs("cgroups=disabled\ncpusets,disabled,\n", out);
        return;
    }
    SCOPED(strings_done) Strings aliases = {0};
    fputs("cgroups=enabled,", out);
    ARRAY_FOREACH (target, file->targets) {
        SCOPED(free) char *id = cgroup_id(*target);
        char *alias = cgroup_alias(id, &aliases);
        ARRAY_PUSH(aliases, alias);
        fprintf(out, "%s=%s,", id, alias);
    }
    fputs("\ncpusets,", out);
    CpuSet cpus = find_cpus(file->recorded.machine, -1);
    for (size_t i = 0; i < file->targets.count; i++)
        print_cpuset(&cpus, out);
    fputc('\n', out);
}

/* PerfSpect divides by 5 s, so a last interval that is shorter is scaled to that. */
static void print_pressure(const PerfSpect *file, FILE *out)
{
    fputs("PSI,[", out);
    for (size_t column = 0; column < file->pressure.columns.count; column++) {
        double total_us = 0;
        fputs(column ? ", [\"0\"" : "[\"0\"", out);
        for (size_t i = 0; i < file->intervals; i++) {
            total_us +=
                slice_estimate(&file->pressure.targets.items[0]->columns[column].items[i], PERFSPECT_INTERVAL_NS);
            fprintf(out, ", \"%.0f\"", total_us);
        }
        fputc(']', out);
    }
    fputs("]\n", out);
}

static void print_metadata(const PerfSpect *file, FILE *out)
{
    fputs("### META DATA ###,\n", out);
    print_machine(file, out);
    print_cgroups(file, out);
    fprintf(out, "Percpu mode,%s,\nPersocket mode,%s,\n", file->by == SCOPE_CPU ? "enabled" : "disabled",
            file->by == SCOPE_SOCKET ? "enabled" : "disabled");
    print_pressure(file, out);
    bool has_slots = false;
    ARRAY_FOREACH (event, file->events)
        has_slots |= text_equal(event->name, "TOPDOWN.SLOTS");
    fprintf(out, "FixedTMASupported,%s,\nPerfSpect version,1.3.8,\n", has_slots ? "True" : "False");
}

static const SlicedTarget *first_with(const PerfSpect *file, const PerfSpectEvent *event)
{
    ARRAY_FOREACH (target, file->targets)
        if ((*target)->columns[event->column].count > 0)
            return *target;
    return file->targets.items[0];
}

/* The values are scaled already, so core events can be one group, in which PerfSpect finds all that a formula needs.
 * Each event is listed once, so no group starts with an event of the one before it. */
static void print_events(const PerfSpect *file, FILE *out)
{
    fputs("### PERF EVENTS ###,\n", out);
    ARRAY_FOREACH (event, file->events) {
        const char *pmu = text_after(first_with(file, event)->name, "uncore_") ?: event->uncore ? "uncore" : "cpu";
        if (strchr(event->name, '.'))
            fprintf(out, "%.*s/name='%s'/", (int)strcspn(pmu, "_@"), pmu, event->name);
        else
            fputs(event->name, out);
        bool continues = event + 1 < file->events.items + file->events.count && !event[1].uncore;
        fprintf(out, "%c:%c\n", continues ? ',' : ';', event->uncore ? 'u' : 'c');
    }
}

/* A box's number is the one in its PMU's name, as in uncore_imc_2@0. */
static char *name_row(const PerfSpectEvent *event, const SlicedTarget *target)
{
    const char *last = strrchr(target->name, '_');
    return event->by_box ? xasprintf("%s.%ld", event->name, last ? strtol(last + 1, NULL, 10) : 0)
                         : xstrdup(event->name);
}

static char *line_id(const PerfSpect *file, const SlicedTarget *target)
{
    if (file->by == SCOPE_SYSTEM)
        return NULL;
    if (file->by == SCOPE_CGROUP)
        return cgroup_id(target);
    return xasprintf("%d", target_cpu(target->name));
}

static void add_to_lines(const PerfSpect *file, PerfSpectLines *lines, const PerfSpectEvent *event,
                         const SlicedTarget *target)
{
    if (target->columns[event->column].count == 0)
        return;
    SCOPED(free) char *name = name_row(event, target);
    PerfSpectLine *line = NULL;
    for (size_t i = 0; file->by == SCOPE_SYSTEM && i < lines->count; i++)
        line = text_equal(lines->items[i].name, name) ? &lines->items[i] : line;
    if (!line)
        line = ARRAY_PUSH(*lines, (PerfSpectLine){.event = event, .name = STEAL(name), .id = line_id(file, target)});
    ARRAY_PUSH(line->targets, target);
}

/* Box by box, and then by CPU. */
static int compare_lines(const void *left, const void *right)
{
    const PerfSpectLine *a = left, *b = right;
    return (a->event - b->event) ?: strverscmp(a->name, b->name) ?: strverscmp(a->id ?: "", b->id ?: "");
}

static PerfSpectLines plan_lines(const PerfSpect *file)
{
    PerfSpectLines lines = {0};
    ARRAY_FOREACH (target, file->targets)
        ARRAY_FOREACH (event, file->events)
            add_to_lines(file, &lines, event, *target);
    if (file->by != SCOPE_CGROUP && lines.count > 0)
        qsort(lines.items, lines.count, sizeof(PerfSpectLine), compare_lines);
    return lines;
}

static void lines_free(PerfSpectLines *lines)
{
    ARRAY_FOREACH (line, *lines) {
        free(line->name);
        free(line->id);
        free(line->targets.items);
    }
    free(lines->items);
}

static void add_row(const PerfSpect *file, const PerfSpectLine *line, size_t interval, Buffer *text)
{
    int64_t start_ns = interval * PERFSPECT_INTERVAL_NS;
    int64_t length_ns = MIN(PERFSPECT_INTERVAL_NS, file->counts.measured_ns - start_ns);
    double count = 0, running_ns = 0;
    ARRAY_FOREACH (target, line->targets) {
        const Slice *slice = &(*target)->columns[line->event->column].items[interval];
        count += slice_estimate(slice, length_ns) / line->event->scale;
        running_ns += MIN(round(slice->running_s * 1e4) * 1e5, length_ns);
    }
    bool per_cpu = file->by == SCOPE_CPU || file->by == SCOPE_SOCKET;
    PerfRow row = {.time_ns = start_ns + length_ns,
                   .id_key = per_cpu ? "cpu" : NULL,
                   .id = per_cpu ? line->id : NULL,
                   .value = {.present = true, .whole = !*line->event->unit, .integer = llround(count), .real = count},
                   .unit = line->event->unit,
                   .event = line->name,
                   .cgroup = per_cpu ? NULL : line->id,
                   .running_ns = running_ns,
                   .running_share = running_ns / ((double)length_ns * line->targets.count)};
    perf_row_add_csv(text, &row);
}

int perfspect_write_file(const PerfSpect *file, Output *output, Error *error)
{
    assert(file->intervals > 0 && file->events.count > 0 && file->targets.count > 0);
    print_metadata(file, output->stream);
    print_events(file, output->stream);
    time_t start = file->counts.starts_ns.items[0] / NS_PER_S;
    char date[32];
    strftime(date, sizeof(date), "%a %b %e %T %Y", gmtime_r(&start, &(struct tm){0}));
    fprintf(output->stream, "\n### PERF DATA ###,\n# started on %s UTC EPOCH %lld\n\n", date, (long long)start);

    PerfSpectLines lines = plan_lines(file);
    SCOPED(buffer_done) Buffer text = {0};
    SCOPED(progress_done) Progress progress = progress_begin(output);
    int r = 0;
    for (size_t interval = 0; r == 0 && interval < file->intervals; interval++) {
        ARRAY_FOREACH (line, lines)
            add_row(file, line, interval, &text);
        r = output_write(output, &text, error);
        progress_show(&progress, (interval + 1.0) / file->intervals, (interval + 1) * lines.count);
    }
    lines_free(&lines);
    return r;
}
