/* What python3 -m pmud and pmud.profile() run. It is not for users, and its messages are theirs. */
#include <sys/wait.h>

#include "client/pyprofiler/block.h"
#include "client/pyprofiler/profiler.h"
#include "client/pyprofiler/supervisor.h"
#include "client/pyreader/reader.h"
#include "lib/environment.h"

static const Option python_profile_options[] = {
    {"name", 0, OPTION_TEXT, "NAME", "Put the profile in a new session of this name"},
    {"frequency", 'F', OPTION_NUMBER, "HZ", "Samples a second"},
    {"no-async", 0, OPTION_FLAG, NULL, "Leave out where asyncio tasks wait"},
    {"block-of", 0, OPTION_NUMBER, "PID", "Run no command, and serve this process's pmud.profile()"},
    {0},
};

static int start_session(Client *client, const char *name, pid_t pid, char **ret, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    json_t *parameters = json_pack("{so s{s[i]}}", "name", json_text(name), "spec", "pids", pid);
    int r = client_call(client, "Start", parameters, &reply, error);
    if (r == 0)
        *ret = xstrdup(json_get_string(json_object_get(reply, "session"), "name"));
    return r;
}

static void list_variables(const PythonRequest *request, Strings *variables)
{
    SCOPED(free) char *mark = python_profiler_mark(request->session);
    strings_add_unique(variables, PROFILER_VARIABLE "=%s", mark);
    if (!request->session)
        return;
    strings_add_unique(variables, "PMUD_SOCKET=%s", request->socket);
    strings_add_unique(variables, "PMUD_SESSION=%s", request->session);
}

/* Returns the status of waitpid(). */
static int profile_command(const Invocation *invocation, PythonRequest request, Error *error)
{
    Supervisor supervisor;
    int r = supervisor_fork(invocation->arguments, &supervisor, error);
    if (r < 0)
        return r;
    /* Not the invocation's, since a private pmud must have ended before this process dies of the program's signal. */
    SCOPED(client_free) Client *client = client_new(inherited_socket(), NULL, PRIVATE_RECORDS);
    const char *name = json_get_string(invocation->options, "name");
    SCOPED(free) char *own_session = NULL;
    Error unstored = {0};
    request.session = name ? NULL : environment_get("PMUD_SESSION");
    if (!request.session)
        r = start_session(client, name, supervisor.pid, &own_session, &unstored);
    if (r == ERROR_USAGE) {
        supervisor_cancel(&supervisor);
        fprintf(stderr, "pmud: %s\n", unstored.message);
        return W_EXITCODE(EXIT_USAGE, 0);
    }
    if (r == -ENOENT || r == -ECONNREFUSED)
        error_prefix(&unstored, "cannot reach pmud: ");

    SCOPED(python_summary_done) PythonSummary summary = {0};
    SCOPED(strings_done) Strings variables = {0};
    request.session = request.session ?: own_session;
    request.owns_session = own_session;
    request.socket = client_socket(client);
    request.pids = (FamilyPids){.items = &supervisor.pid, .count = 1};
    request.summary = &summary;
    list_variables(&request, &variables);
    supervisor_catch_signals(&supervisor);
    PythonProfiler *profiler = python_profiler_start(&request);
    int status = supervisor_run(&supervisor, &variables);
    python_profiler_report(profiler, unstored.message, stderr);
    return status;
}

static int run_python_profile(const Invocation *invocation, Error *error)
{
    const json_t *options = invocation->options;
    PythonRequest request = {.frequency_hz =
                                 MIN(json_get_integer(options, "frequency") ?: PYTHON_DEFAULT_HZ, PYTHON_MAX_HZ),
                             .tasks = !json_get_bool(options, "no-async")};
    pid_t pid = json_get_integer(options, "block-of");
    if (pid)
        return block_profile(pid, request.frequency_hz, request.tasks, error);
    if (invocation->argument_count == 0)
        return error_set(error, ERROR_USAGE, "this command is for the Python module; see 'python3 -m pmud --help'");
    int status = profile_command(invocation, request, error);
    return status < 0 ? status : supervisor_pass_on(status);
}

static const Command command_python_profile = {
    .name = "python-profile",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
    .max_arguments = INT_MAX,
    .options = {python_profile_options},
    .wraps_command = true,
    .run = run_python_profile,
};
REGISTER_COMMAND(command_python_profile);
