#include "proto/spec.h"

#include "lib/number.h"

const Option spec_options[] = {
    {"system", 0, OPTION_FLAG, NULL, "Count the machine, per CPU (the default)"},
    {"cpu", 0, OPTION_TEXTS, "LIST", "Count these CPUs, such as 0-3,8"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Count a cgroup: a path, glob, systemd unit or container"},
    {"all-cgroups", 0, OPTION_FLAG, NULL, "Count every cgroup, as they come and go"},
    {"top-cgroups", 0, OPTION_NUMBER, "N", "Count the N busiest leaf cgroups"},
    {"processes", 0, OPTION_FLAG, NULL, "Also count each command and process in those cgroups, or in all"},
    {"pid", 0, OPTION_TEXTS, "LIST", "Count these processes, with all their threads"},
    {"events", 'e', OPTION_TEXTS, "EVENTS", "Events, in perf's syntax or libpfm4's"},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Metrics, or sets of them"},
    {"interval", 'I', OPTION_DURATION, "D", "Time between readings, from 10ms (default 1s)"},
    {"duration", 0, OPTION_DURATION, "D", "Stop after this long"},
    {"strict", 0, OPTION_FLAG, NULL, "Fail if anything asked for cannot be measured"},
    {"no-psi", 0, OPTION_FLAG, NULL, "Counters only: no pressure, memory, I/O or other files"},
    {"backend", 0, OPTION_TEXT, "HOW", "How to count cgroups: auto, perf or bpf"},
    {"mux-interval", 0, OPTION_DURATION, "D", "Set the kernel's multiplexing interval, 1ms to 1s"},
    {"nmi-watchdog", 0, OPTION_TEXT, "HOW", "Free the NMI watchdog's counter: auto, off or keep"},
    {"profile", 0, OPTION_FLAG, NULL, "Also sample call stacks"},
    {"sample-event", 0, OPTION_TEXTS, "EVENTS", "What a profile samples on (default cycles, else cpu-clock)"},
    {"frequency", 'F', OPTION_NUMBER, "HZ", "Samples a second of CPU time (default 99)"},
    {"call-graph", 0, OPTION_TEXT, "HOW", CALL_GRAPH_HELP},
    {"switches", 0, OPTION_FLAG, NULL, "With a profile, record when each thread runs, waits for a CPU and sleeps"},
    {0},
};

/* The options whose values go into the spec as they are. */
static const struct {
    const char *option, *field;
} copied[] = {
    {"system", "system"},
    {"cgroup", "cgroups"},
    {"all-cgroups", "all_cgroups"},
    {"top-cgroups", "top_cgroups"},
    {"processes", "processes"},
    {"events", "events"},
    {"metrics", "metrics"},
    {"interval", "interval_ns"},
    {"duration", "duration_ns"},
    {"strict", "strict"},
    {"no-psi", "no_psi"},
    {"backend", "backend"},
    {"mux-interval", "mux_interval_ns"},
    {"nmi-watchdog", "nmi_watchdog"},
    {"profile", "profile"},
    {"frequency", "frequency_hz"},
    {"switches", "switches"},
};

/* The items of a repeatable option whose every value is a list. */
static int list_items(const json_t *options, const char *name, Strings *items, Error *error)
{
    const json_t *lists = json_object_get(options, name);
    for (size_t i = 0; i < json_array_size(lists); i++)
        strings_split(items, json_string_value(json_array_get(lists, i)), ", \n");
    return lists && items->count == 0 ? error_set(error, ERROR_USAGE, "the %s list is empty", name) : 0;
}

/* --call-graph is a way, with a size after a comma as in perf. */
static int add_profile_options(const json_t *options, json_t *spec, Error *error)
{
    SCOPED(strings_done) Strings events = {0};
    json_to_strings(json_object_get(options, "sample-event"), "sample-event", &events, NULL);
    SCOPED(free) char *list = strings_join(&events, ",");
    if (events.count > 0)
        json_object_set_new(spec, "sample_event", json_text(list));

    SCOPED(free) char *way = xstrdup(json_get_string(options, "call-graph"));
    if (!way)
        return 0;
    char *size = way;
    json_object_set_new(spec, "call_graph", json_text(strsep(&size, ",")));
    int64_t bytes = 0;
    int r = size ? size_parse(size, &bytes, error) : 0;
    if (size && r == 0)
        json_object_set_new(spec, "stack_bytes", json_integer(bytes));
    return r;
}

int spec_from_options(const json_t *options, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *spec = json_object();
    for (size_t i = 0; i < LENGTH_OF(copied); i++)
        json_object_set(spec, copied[i].field, json_object_get(options, copied[i].option));

    SCOPED(strings_done) Strings cpus = {0}, pids = {0};
    int r = list_items(options, "cpu", &cpus, error);
    if (r == 0)
        r = list_items(options, "pid", &pids, error);
    if (r == 0)
        r = add_profile_options(options, spec, error);
    if (r < 0)
        return r;
    if (cpus.count > 0) {
        SCOPED(free) char *list = strings_join(&cpus, ",");
        json_object_set_new(spec, "cpus", json_text(list));
    }
    if (pids.count > 0)
        json_object_set_new(spec, "pids", json_array());
    ARRAY_FOREACH (text, pids) {
        int64_t pid;
        if (number_parse(*text, 1, INT32_MAX, &pid, NULL) < 0)
            return error_set(error, ERROR_USAGE, "'%s' is not a process id", *text);
        json_array_append_new(json_object_get(spec, "pids"), json_integer(pid));
    }
    *ret = STEAL(spec);
    return 0;
}
