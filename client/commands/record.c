#include <poll.h>

#include "client/measure/child.h"
#include "client/measure/runner.h"
#include "client/profile/hot.h"
#include "client/pyprofiler/profiler.h"
#include "client/pyreader/reader.h"
#include "client/session.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/spec.h"

/* A command is often short, so it is sampled faster than a service. */
#define DEFAULT_HZ 999
#define SESSION_POLL_MS 100

static const Option record_options[] = {
    {"name", 0, OPTION_TEXT, "NAME", "Call the session this (default session-N)"},
    {"events", 'e', OPTION_TEXTS, "EVENTS",
     "What to sample on (default cycles, else cpu-clock); " SCHEDULER_EVENTS " adds thread states and sleeps"},
    {"frequency", 'F', OPTION_NUMBER, "HZ", "Samples a second of CPU time (default 999)"},
    {"call-graph", 0, OPTION_TEXT, "HOW", CALL_GRAPH_HELP},
    {"metrics", 'M', OPTION_TEXTS, "METRICS", "Metrics to count beside the profile"},
    {"interval", 'I', OPTION_DURATION, "D", "Read the counters this often, not only at the end and at phases"},
    {"pid", 0, OPTION_TEXTS, "LIST", "Profile these running processes, until they end or pmuctl is interrupted"},
    {"duration", 0, OPTION_DURATION, "D", "With no command, stop after this long"},
    {"no-async", 0, OPTION_FLAG, NULL, "Leave out where Python's asyncio tasks wait"},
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

typedef struct {
    const Invocation *invocation;
    json_t *spec;
    PythonProfiler *python;
    char *session; /* NULL if there is nothing to show. */
} RecordJob;

static void stop_python(RecordJob *job)
{
    SCOPED(strings_done) Strings problems = {0};
    if (job->python)
        python_profiler_stop(STEAL(job->python), &problems);
    ARRAY_FOREACH (problem, problems)
        log_warning("%s", *problem);
}

/* Python is read in the processes of --pid, or else in the command, which is pmuctl's child. */
static void start_python(void *context, const char *session)
{
    RecordJob *job = context;
    PythonRequest request = {.frequency_hz = MIN(json_get_integer(job->spec, "frequency_hz"), PYTHON_MAX_HZ),
                             .tasks = !json_get_bool(job->invocation->options, "no-async"),
                             .socket = client_socket(job->invocation->client),
                             .session = session};
    const json_t *pids = json_object_get(job->spec, "pids");
    for (size_t i = 0; i < json_array_size(pids); i++)
        ARRAY_PUSH(request.pids, json_integer_value(json_array_get(pids, i)));
    if (!pids && job->invocation->argument_count > 0) {
        SCOPED(free) char *mark = python_profiler_mark(session);
        setenv(PROFILER_VARIABLE, mark, /* overwrite */ true);
        ARRAY_PUSH(request.pids, getpid());
    }
    if (request.pids.count > 0)
        job->python = python_profiler_start(&request);
    free(request.pids.items);
}

/* Returns the command's status. */
static int record_command(RecordJob *job, Error *error)
{
    const Invocation *invocation = job->invocation;
    if (json_object_get(job->spec, "duration_ns"))
        return error_set(error, ERROR_USAGE, "--duration is for a target with no command, whose exit ends the profile");
    RunRequest request = {.argv = invocation->arguments,
                          .name = json_get_string(invocation->options, "name"),
                          .spec = job->spec,
                          .repeats = 1,
                          .lenient = true,
                          .phase_dir = json_get_string(invocation->options, "phase-dir"),
                          .on_session = start_python,
                          .context = job};
    SCOPED(run_result_done) RunResult result = {0};
    int r = runner_run(invocation->client, &request, &result, error);
    stop_python(job);
    if (r < 0)
        return r;
    if (result.runs > 0)
        job->session = xstrdup(json_get_string(result.session, "name"));
    return result.status;
}

/* The session ends by itself at its duration or when its processes have exited, and anyone may stop it. */
static int wait_for_end(Client *client, const char *session, SignalRelay *relay, Error *error)
{
    for (bool running = true; running && !relay_interrupted(relay);) {
        poll(&(struct pollfd){.fd = relay->fd, .events = POLLIN}, 1, SESSION_POLL_MS);
        SCOPED(json_decref) json_t *shown = NULL;
        int r = session_show(client, session, &shown, error);
        if (r < 0)
            return r;
        running = session_is_running(json_object_get(shown, "session"));
    }
    return 0;
}

static int record_target(RecordJob *job, Error *error)
{
    Client *client = job->invocation->client;
    const json_t *options = job->invocation->options;
    Counted named = spec_named(job->spec);
    if (!named.processes && !named.cpus && !named.cgroups)
        return error_set(error, ERROR_USAGE, "give a command, or --pid or another target");
    if (json_object_get(options, "phase-dir"))
        return error_set(error, ERROR_USAGE, "--phase-dir needs a command");
    SCOPED(json_decref) json_t *started = NULL, *stopped = NULL;
    SCOPED(relay_done) SignalRelay relay = {.fd = -1};
    int r = client_connect(client, PRIVATE_RECORDS, error);
    if (r >= 0)
        r = relay_open(&relay, error);
    if (r == 0)
        r = client_call(client, "Start",
                        json_pack("{sO* sO}", "name", json_object_get(options, "name"), "spec", job->spec), &started,
                        error);
    if (r < 0)
        return r;
    const json_t *notes = json_object_get(json_object_get(started, "session"), "notes");
    job->session = xstrdup(json_get_string(json_object_get(started, "session"), "name"));
    print_notes(notes);
    start_python(job, job->session);
    r = wait_for_end(client, job->session, &relay, error);
    stop_python(job);
    if (r == 0)
        r = client_call(client, "Stop", json_pack("{ss}", "session", job->session), &stopped, error);
    const json_t *later = json_object_get(json_object_get(stopped, "session"), "notes");
    for (size_t i = json_array_size(notes); i < json_array_size(later); i++)
        log_warning("%s", json_string_value(json_array_get(later, i)));
    return r;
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

    RecordJob job = {.invocation = invocation, .spec = spec};
    int status = invocation->argument_count > 0 ? record_command(&job, error) : record_target(&job, error);
    SCOPED(free) char *session = job.session;
    if (status < 0 || !session)
        return status;
    /* Standard output is the command's. */
    ProfileQuery query = {.client = invocation->client, .session = session};
    r = hot_print(&query, (HotView){.json = invocation->json}, stderr, error);
    if (r < 0)
        return r;
    if (!invocation->json && !json_object_get(invocation->options, "name"))
        fprintf(stderr, "the session is '%s'\n", session);
    return status;
}

static const Command command_record = {
    .name = "record",
    .usage = "[OPTION]... [-- COMMAND [ARGUMENT]...]",
    .summary = "Profile a command or running processes, native or Python, and show the hot functions",
    .examples = "pmuctl record -- ./server --once\n"
                "pmuctl record --pid 4242 --duration 10s\n"
                "pmuctl record --name slow --call-graph dwarf,64K -F 99 -- ./bench\n"
                "pmuctl record -e cpu-clock -e page-faults -- ./bench\n"
                "pmuctl record -e sched:sched_switch -- make -j8",
    .max_arguments = INT_MAX,
    .options = {record_options},
    .wraps_command = true,
    .private_use = PRIVATE_RECORDS,
    .run = run_record,
};
REGISTER_COMMAND(command_record);
