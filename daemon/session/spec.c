#include "session/spec.h"

#include <unistd.h>

#include "lib/duration.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "proto/spec.h"
#include "proto/terms.h"

#define MAX_CGROUPS 10000
#define MAX_PIDS 4096
#define MAX_NAME_BYTES 100
#define MAX_LABEL_BYTES 1000

static const char *const backend_names[] = {"auto", "perf", "bpf", NULL};
static const char *const call_graph_names[] = {"fp", "dwarf", NULL};
static const char *const watchdog_names[] = {"auto", "off", "keep", NULL};

static int read_duration(const json_t *json, const char *key, const char *what, int64_t shortest, int64_t longest,
                         int64_t *ret, Error *error)
{
    if (!json_object_get(json, key))
        return 0;
    int64_t ns = json_get_integer(json, key);
    if (ns < shortest || ns > longest)
        return error_set(error, ERROR_USAGE, "the %s %s is too %s; the %s is %s", what, duration_format(ns).text,
                         ns < shortest ? "short" : "long", ns < shortest ? "shortest" : "longest",
                         duration_format(ns < shortest ? shortest : longest).text);
    *ret = ns;
    return 0;
}

static int read_durations(const json_t *json, SessionSpec *spec, Error *error)
{
    spec->interval_ns = NS_PER_S;
    int r = read_duration(json, "interval_ns", "interval", 10 * NS_PER_MS, NS_PER_DAY, &spec->interval_ns, error);
    if (r == 0)
        r = read_duration(json, "duration_ns", "duration", NS_PER_MS, 3650 * NS_PER_DAY, &spec->duration_ns, error);
    if (r == 0)
        r = read_duration(json, "mux_interval_ns", "mux interval", NS_PER_MS, NS_PER_S, &spec->mux_interval_ns, error);
    if (r == 0 && spec->mux_interval_ns % NS_PER_MS != 0)
        return error_set(error, ERROR_USAGE, "the mux interval %s is not whole milliseconds; did you mean '%s'?",
                         duration_format(spec->mux_interval_ns).text,
                         duration_format(spec->mux_interval_ns / NS_PER_MS * NS_PER_MS).text);
    return r;
}

static int read_pids(const json_t *pids, CollectSpec *spec, Error *error)
{
    if (json_array_size(pids) > MAX_PIDS)
        return error_set(error, ERROR_LIMIT, "a session takes at most %d processes", MAX_PIDS);
    for (size_t i = 0; i < json_array_size(pids); i++) {
        json_int_t pid = json_integer_value(json_array_get(pids, i));
        if (pid < 1 || pid > INT32_MAX)
            return error_set(error, ERROR_USAGE, "'pids' must hold only process ids");
        bool repeated = false;
        ARRAY_FOREACH (earlier, spec->pids)
            repeated |= *earlier == pid;
        if (!repeated)
            ARRAY_PUSH(spec->pids, (pid_t)pid);
    }
    return 0;
}

static int read_targets(const json_t *json, CollectSpec *spec, Error *error)
{
    const char *cpus = json_get_string(json, "cpus");
    int r = cpuset_parse(cpus ?: "", &spec->cpus, error);
    if (r == 0)
        r = json_to_strings(json_object_get(json, "cgroups"), "cgroups", &spec->cgroups, error);
    if (r == 0)
        r = read_pids(json_object_get(json, "pids"), spec, error);
    if (r < 0)
        return r;

    json_int_t top = json_get_integer(json, "top_cgroups");
    if (top < 0 || top > MAX_CGROUPS || spec->cgroups.count > MAX_CGROUPS)
        return error_set(error, ERROR_LIMIT, "a session takes 1 to %d cgroups by name or by load; use --all-cgroups",
                         MAX_CGROUPS);
    if (strings_contain(&spec->cgroups, ""))
        return error_set(error, ERROR_USAGE, "a cgroup's name is empty; the root cgroup is '/'");
    ARRAY_FOREACH (name, spec->cgroups)
        if (strlen(*name) > MAX_CGROUP_OR_NAME_BYTES)
            return error_set(error, ERROR_LIMIT, "a cgroup's name or glob has over %d bytes", MAX_CGROUP_OR_NAME_BYTES);
    spec->top_cgroups = top;
    spec->all_cgroups = json_get_bool(json, "all_cgroups");
    spec->system = json_get_bool(json, "system");
    spec->processes = json_get_bool(json, "processes");
    /* Only root can count cgroups. */
    spec->all_cgroups |= spec->processes && !spec_has_cgroups(spec) && geteuid() == 0;
    spec->system |= !spec_has_cpus(spec) && !spec_has_cgroups(spec) && !spec->processes && spec->pids.count == 0;
    return 0;
}

static int read_call_graph(const json_t *json, ProfileSpec *spec, Error *error)
{
    const char *call_graph = json_get_string(json, "call_graph") ?: PROFILE_CAN_UNWIND ? "dwarf" : "fp";
    int r = nearest_choose(call_graph, call_graph_names, "kind of call graph", error);
    if (r < 0)
        return r;
    bool copies = r == 1, has_size = json_object_get(json, "stack_bytes");
    json_int_t bytes = has_size ? json_get_integer(json, "stack_bytes") : PROFILE_DEFAULT_STACK_BYTES;
    if (has_size && !copies)
        return error_set(error, ERROR_USAGE, "only --call-graph dwarf copies stacks, and so takes a size");
    /* 64 KiB is taken for the kernel's limit, which is one word less. */
    if (bytes < PROFILE_MIN_STACK_BYTES || bytes > UNWIND_MAX_STACK_BYTES + 8)
        return error_set(error, ERROR_USAGE, "the kernel copies 1 KiB to 64 KiB of a stack, not %lld bytes", bytes);
    spec->stack_is_asked = has_size;
    spec->stack_bytes = copies && PROFILE_CAN_UNWIND ? MIN(roundup(bytes, 8), UNWIND_MAX_STACK_BYTES) : 0;
    return 0;
}

/* Naming sched:sched_switch among the events of a profile implies --switches. */
static int read_profile(const json_t *json, const Strings *events, ProfileSpec *spec, Error *error)
{
    bool call_graph = json_object_get(json, "call_graph") || json_object_get(json, "stack_bytes");
    bool has_frequency = json_object_get(json, "frequency_hz");
    json_int_t frequency = has_frequency ? json_get_integer(json, "frequency_hz") : PROFILE_DEFAULT_HZ;
    *spec = (ProfileSpec){.enabled = json_get_bool(json, "profile"),
                          .event = xstrdup(json_get_string(json, "sample_event")),
                          .frequency_hz = frequency,
                          .switches = json_get_bool(json, "switches")};
    if (!spec->enabled && (spec->event || has_frequency || call_graph || spec->switches))
        return error_set(error, ERROR_USAGE, "--sample-event, --frequency, --call-graph and --switches need --profile");
    if (frequency < 1 || frequency > PROFILE_MAX_HZ)
        return error_set(error, ERROR_USAGE, "a profile takes 1 to %d samples a second", PROFILE_MAX_HZ);
    ARRAY_FOREACH (list, *events)
        spec->switches |= strstr(*list, SWITCH_EVENT) || strstr(*list, SCHEDULER_EVENTS);
    return read_call_graph(json, spec, error);
}

int session_spec_read(json_t *json, SessionSpec *spec, Error *error)
{
    *spec = (SessionSpec){.strict = json_get_bool(json, "strict"), .collect.files = !json_get_bool(json, "no_psi")};
    int r = read_targets(json, &spec->collect, error);
    if (r == 0)
        r = read_durations(json, spec, error);
    if (r == 0)
        r = json_to_strings(json_object_get(json, "events"), "events", &spec->events, error);
    if (r == 0)
        r = json_to_strings(json_object_get(json, "metrics"), "metrics", &spec->metrics, error);
    if (r == 0)
        r = read_profile(json, &spec->events, &spec->profile, error);
    if (r < 0)
        return r;

    r = nearest_choose(json_get_string(json, "backend") ?: "auto", backend_names, "backend", error);
    if (r < 0)
        return r;
    spec->collect.backend = r;
    r = nearest_choose(json_get_string(json, "nmi_watchdog") ?: "auto", watchdog_names, "NMI watchdog setting", error);
    if (r < 0)
        return r;
    spec->watchdog = r;
    return 0;
}

int session_spec_for_command(SessionSpec *spec, const json_t *json, const CommandRequest *command, Error *error)
{
    if (spec->duration_ns > 0)
        return error_set(error, ERROR_USAGE,
                         "a command is measured from its start to its end, so it takes no duration");
    if (spec->collect.pids.count > 0 && (spec_has_cgroups(&spec->collect) || spec_has_cpus(&spec->collect)))
        return error_set(error, ERROR_USAGE, "while a command runs, count either processes, or CPUs and cgroups");
    spec->collect.command = true;
    spec->collect.system = json_get_bool(json, "system");
    spec->unticked = !json_object_get(json, "interval_ns");
    spec->lenient = command->lenient;
    spec->reserves_hardware = command->exact;
    /* Every pass of an exact run also counts SHARED_EVENT. The default set has it already, and needs only one pass. */
    if (!command->exact || (spec->events.count == 0 && spec->metrics.count == 0))
        return 0;
    spec->adds_shared_event = true;
    ARRAY_FOREACH (list, spec->events)
        spec->adds_shared_event &= !strstr(*list, SHARED_EVENT);
    strings_add(&spec->events, SHARED_EVENT);
    return 0;
}

void session_spec_done(SessionSpec *spec)
{
    strings_done(&spec->collect.cgroups);
    free(spec->collect.pids.items);
    free(spec->profile.event);
    strings_done(&spec->events);
    strings_done(&spec->metrics);
    *spec = (SessionSpec){0};
}

int session_name_check(const char *name, Error *error)
{
    SCOPED(free) char *printable = text_printable(name);
    if (!*name || strlen(name) > MAX_NAME_BYTES)
        return error_set(error, ERROR_USAGE, "a session's name has 1 to %d bytes", MAX_NAME_BYTES);
    /* It must work as an argument, and before the @ of a time range. */
    if (name[0] == '-' || strchr(name, '@') || !text_equal(name, printable))
        return error_set(error, ERROR_USAGE,
                         "'%s' cannot name a session: it starts with '-', or has '@' or a control character", name);
    return 0;
}

int session_label_check(const char *label, const char *what, Error *error)
{
    if (label && (!*label || strlen(label) > MAX_LABEL_BYTES))
        return error_set(error, ERROR_USAGE, "%s has 1 to %d bytes", what, MAX_LABEL_BYTES);
    return 0;
}
