#include "client/measure/runner.h"

#include "client/measure/child.h"
#include "client/measure/phase_folder.h"
#include "client/session.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/interface.h"

#define MAX_PASSES 10000

typedef struct {
    Client *client;
    const RunRequest *request;
    RunResult *result;
    const char *session;
    SignalRelay *relay;
    PhaseFolder *folder;
    bool setuid;
    json_int_t runs_left;
} Runner;

/* The cursor goes back, so that whatever the command prints overwrites the line. */
static void show_progress(const Runner *runner, const char *what, unsigned done, json_int_t total)
{
    if (isatty(STDERR_FILENO) && (total > 1 || runner->request->warmups > 0))
        fprintf(stderr, "\033[K%s %u of %lld\r", what, done + 1, total);
}

static void clear_progress(const Runner *runner)
{
    if (isatty(STDERR_FILENO) && runner->result->runs + runner->runs_left + runner->request->warmups > 1)
        fputs("\033[K", stderr);
}

/* Returns whether to go on. */
static bool note_exit(const Runner *runner, const ChildExit *exit)
{
    clear_progress(runner);
    if (exit->exec_errno)
        log_error("cannot run '%s': %s", runner->request->argv[0], strerror(exit->exec_errno));
    runner->result->status = exit->status ?: runner->result->status;
    return !exit->exec_errno && (exit->status == 0 || runner->request->past_failures);
}

static bool interrupted(const Runner *runner)
{
    if (!relay_interrupted(runner->relay))
        return false;
    runner->result->status = runner->result->status ?: 128 + runner->relay->received;
    return true;
}

/* Returns 1 to go on. */
static int warm_up(const Runner *runner, Error *error)
{
    SCOPED(child_done) Child child = {0};
    int r = child_fork(runner->request->argv, runner->relay, &child, error);
    if (r < 0)
        return r;
    child_release(&child);
    ChildExit exit = {0};
    child_wait(&child, runner->relay, -1, &exit);
    return note_exit(runner, &exit);
}

static int count_run(Runner *runner, const json_t *outcome, Error *error)
{
    RunResult *result = runner->result;
    runner->runs_left = json_get_integer(outcome, "runs_left");
    size_t pass = MAX(json_get_integer(outcome, "pass"), 1);
    if (pass > MAX_PASSES || runner->runs_left < 0 || runner->runs_left > INT64_MAX / 2)
        return interface_malformed(error, "its count of runs is out of range");
    if (!json_get_bool(outcome, "kept"))
        return 0;
    result->runs++;
    while (result->passes.count < pass)
        ARRAY_PUSH(result->passes, (PassTotal){0});
    result->passes.items[pass - 1].shared_ns += json_get_integer(outcome, "shared_ns");
    result->passes.items[pass - 1].runs++;
    return 0;
}

/* Returns 0 if a call failed only because someone stopped the session, and otherwise the failure. The command's status
 * then stands, with what was counted so far. */
static int unless_stopped(const Runner *runner, int failure)
{
    if (failure != -EREMOTEIO)
        return failure;
    SCOPED(json_decref) json_t *shown = NULL;
    Error ignored;
    int r = session_show(runner->client, runner->session, &shown, &ignored);
    const json_t *session = json_object_get(shown, "session");
    if (r < 0 || !text_equal(json_get_string(session, "state"), "stopped"))
        return failure;
    const char *reason = json_get_string(session, "reason");
    log_warning("session '%s' was stopped before the command had ended%s%s", runner->session, reason ? ": " : "",
                reason ?: "");
    return 0;
}

/* Returns 1 to go on. */
static int measure(Runner *runner, Error *error)
{
    SCOPED(child_done) Child child = {0};
    int r = child_fork(runner->request->argv, runner->relay, &child, error);
    if (r == 0)
        r = client_call(runner->client, "BeginRun", json_pack("{si}", "pid", child.pid), NULL, error);
    if (r < 0 && runner->result->runs > 0)
        return unless_stopped(runner, r);
    if (r < 0)
        return r;
    phase_folder_start(runner->folder, runner->session);
    child_release(&child);
    ChildExit exit = {0};
    while (!child_wait(&child, runner->relay, runner->folder->fd, &exit))
        phase_folder_follow(runner->folder);
    phase_folder_follow(runner->folder);
    bool go_on = note_exit(runner, &exit);
    if (exit.exec_errno)
        return 0;

    SCOPED(json_decref) json_t *outcome = NULL;
    json_t *usage = json_pack("{si sI sI sI sI sb}", "status", exit.status, "wall_ns", (json_int_t)exit.wall_ns,
                              "user_ns", (json_int_t)exit.user_ns, "system_ns", (json_int_t)exit.system_ns,
                              "maxrss_bytes", (json_int_t)exit.maxrss_bytes, "setuid", runner->setuid);
    r = client_call(runner->client, "EndRun", usage, &outcome, error);
    if (r < 0) {
        r = unless_stopped(runner, r);
        runner->result->runs += r == 0;
        return r;
    }
    r = count_run(runner, outcome, error);
    if (r < 0)
        return r;
    return go_on;
}

static int run_all(Runner *runner, Error *error)
{
    int r = 1;
    for (unsigned done = 0; r > 0 && done < runner->request->warmups && !interrupted(runner); done++) {
        show_progress(runner, "warm-up", done, runner->request->warmups);
        r = warm_up(runner, error);
    }
    while (r > 0 && runner->runs_left > 0 && !interrupted(runner)) {
        show_progress(runner, "run", runner->result->runs, runner->result->runs + runner->runs_left);
        r = measure(runner, error);
    }
    runner->result->complete = runner->runs_left == 0;
    return MIN(r, 0);
}

/* Keeps the session of the reply, and prints the notes that are new. */
static int call_for_session(Client *client, const char *method, json_t *parameters, RunResult *result, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(client, method, parameters, &reply, error);
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *before = EXCHANGE(result->session, json_incref(json_object_get(reply, "session")));
    const json_t *notes = json_object_get(result->session, "notes");
    for (size_t i = json_array_size(json_object_get(before, "notes")); i < json_array_size(notes); i++)
        log_warning("%s", json_string_value(json_array_get(notes, i)));
    return 0;
}

static json_t *start_parameters(const RunRequest *request)
{
    json_t *command = json_array();
    for (char *const *word = request->argv; *word; word++)
        json_array_append_new(command, json_text(*word));
    return json_pack("{so sO so si sb sb}", "name", json_text(request->name), "spec", request->spec, "command", command,
                     "repeats", request->repeats, "exact", request->exact, "lenient", request->lenient);
}

int runner_run(Client *client, const RunRequest *request, RunResult *ret, Error *error)
{
    SCOPED(phase_folder_done) PhaseFolder folder;
    SCOPED(relay_done) SignalRelay relay = {.fd = -1};
    int r = phase_folder_open(request->phase_dir, client, &folder, error);
    if (r == 0)
        r = call_for_session(client, "StartCommand", start_parameters(request), ret, error);
    if (r == 0)
        r = relay_open(&relay, error);
    if (r < 0)
        return r;

    SCOPED(free) char *session = xstrdup(json_get_string(ret->session, "name"));
    setenv("PMUD_SOCKET", client_socket(client), /* overwrite */ true);
    setenv("PMUD_SESSION", session, /* overwrite */ true);
    if (request->on_session)
        request->on_session(request->context, session);
    Runner runner = {
        .client = client,
        .request = request,
        .result = ret,
        .session = session,
        .relay = &relay,
        .folder = &folder,
        .setuid = command_is_setuid(request->argv[0]),
        .runs_left = request->repeats,
    };
    r = run_all(&runner, error);
    if (r == 0)
        r = call_for_session(client, "FinishCommand", NULL, ret, error);
    /* A session with nothing in it would only take up its name. */
    if (r == 0 && ret->runs == 0)
        r = client_call(client, "Delete", json_pack("{ss}", "session", session), NULL, error);
    return r;
}

void run_result_done(RunResult *result)
{
    json_decref(result->session);
    free(result->passes.items);
    *result = (RunResult){0};
}
