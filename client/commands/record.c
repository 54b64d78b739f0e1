#include "client/measure/runner.h"
#include "client/profile/hot.h"
#include "lib/text.h"
#include "proto/spec.h"

/* A command is often short, so it is sampled faster than a service. */
#define DEFAULT_HZ 999

static const Option record_options[] = {
    {"name", 0, OPTION_TEXT, "NAME", "Call the session this (default session-N)"},
    {"events", 'e', OPTION_TEXTS, "EVENTS",
     "What to sample on (default cycles, else cpu-clock); " SCHEDULER_EVENTS " adds thread states and sleeps"},
    {"frequency", 'F', OPTION_NUMBER, "HZ", "Samples a second of CPU time (default 999)"},
    {"call-graph", 0, OPTION_TEXT, "HOW", CALL_GRAPH_HELP},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Metrics to count beside the profile"},
    {"interval", 'I', OPTION_DURATION, "D", "Read the counters this often, not only at the end and at phases"},
    {"system", 0, OPTION_FLAG, NULL, "Profile the whole machine while the command runs"},
    {"cpu", 0, OPTION_TEXTS, "LIST", "Profile these CPUs while it runs"},
    {"cgroup", 0, OPTION_TEXTS, "X", "Profile this cgroup while it runs"},
    {"phase-dir", 0, OPTION_TEXT, "DIR", "A phase lasts while a file of its name exists here"},
    {0},
};

/* Here -e names what is sampled, so the counters keep their default set. */
static int choose_event(json_t *spec, Error *error)
{
    SCOPED(strings_done) Strings lists = {0}, pieces = {0}, sampled = {0};
    json_to_strings(json_object_get(spec, "events"), "events", &lists, NULL);
    json_object_del(spec, "events");
    ARRAY_FOREACH (list, lists)
        strings_split(&pieces, *list, ",");
    if (lists.count > pieces.count)
        return error_set(error, ERROR_USAGE, "-e names no event");
    ARRAY_FOREACH (piece, pieces) {
        if (text_equal(*piece, SWITCH_EVENT) || text_equal(*piece, SCHEDULER_EVENTS))
            json_object_set_new(spec, "switches", json_true());
        else
            strings_add(&sampled, *piece);
    }
    SCOPED(free) char *event = strings_join(&sampled, ",");
    if (sampled.count > 0)
        json_object_set_new(spec, "sample_event", json_text(event));
    return 0;
}

static int run_record(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *spec = NULL;
    int r = spec_from_options(invocation->options, &spec, error);
    if (r == 0)
        r = choose_event(spec, error);
    if (r < 0)
        return r;
    json_object_set_new(spec, "profile", json_true());
    json_object_set_new(spec, "frequency_hz", json_integer(json_get_integer(spec, "frequency_hz") ?: DEFAULT_HZ));

    RunRequest request = {.argv = invocation->arguments,
                          .name = json_get_string(invocation->options, "name"),
                          .spec = spec,
                          .repeats = 1,
                          .lenient = true,
                          .phase_dir = json_get_string(invocation->options, "phase-dir")};
    SCOPED(run_result_done) RunResult result = {0};
    r = runner_run(invocation->client, &request, &result, error);
    if (r < 0)
        return r;
    if (result.runs == 0)
        return result.status;
    /* Standard output is the command's. */
    ProfileQuery query = {.client = invocation->client, .session = json_get_string(result.session, "name")};
    r = hot_print(&query, (HotView){.json = invocation->json}, stderr, error);
    if (r < 0)
        return r;
    return result.status;
}

static const Command command_record = {
    .name = "record",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
    .summary = "Profile a command, children included, and show its hot functions",
    .examples = "pmuctl record -- ./server --once\n"
                "pmuctl record --name slow --call-graph dwarf,64K -F 99 -- ./bench\n"
                "pmuctl record -e cpu-clock -e page-faults -- ./bench\n"
                "pmuctl record -e sched:sched_switch -- make -j8",
    .min_arguments = 1,
    .max_arguments = INT_MAX,
    .options = {record_options},
    .wraps_command = true,
    .private_use = PRIVATE_RECORDS,
    .run = run_record,
};
REGISTER_COMMAND(command_record);
