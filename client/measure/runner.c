#include "client/measure/runner.h"

#include "client/measure/phase_folder.h"
#include "client/session.h"
#include "lib/duration.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/interface.h"

#define MAX_PASSES 10000
/* A shell exits with these if it cannot execute a command, and from 129 if a signal has killed that. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

struct Runner {
    Client *client;
    const RunRequest *request;
    RunResult *result;
    char *session;
    PhaseFolder folder;
    bool setuid;
    int ordinary_status; /* -1 until a run has shown it. */
    json_int_t runs_left;
};

static char *describe_signal(const char *verb, int signal)
{
    const char *name = sigabbrev_np(signal);
    return name ? xasprintf("%s by SIG%s", verb, name) : xasprintf("%s by signal %d", verb, signal);
}

/* Why a command did not do its work, or NULL. `ordinary` is the status that it should have, or -1 for any. */
static char *describe_failure(Launcher *launcher, const ChildExit *exit, int ordinary)
{
    int status = exit->status, signal = status - EXIT_SIGNAL_BASE;
    if (exit->exec_errno)
        return xasprintf("could not be executed: %s", strerror(exit->exec_errno));
    if (exit->timed_out)
        return xasprintf("was killed at the timeout of %s", duration_format(launcher->options.timeout_ns).text);
    if (relay_interrupted(&launcher->relay))
        return describe_signal("was interrupted", launcher->relay.received);
    if (exit->signalled)
        return describe_signal("was killed", signal);
    if (signal > 0 && signal <= SIGRTMAX) {
        SCOPED(free) char *killed = describe_signal("as a shell does when its command is killed", signal);
        return xasprintf("exited with %d, %s", status, killed);
    }
    if (status == EXIT_CANNOT_EXECUTE || status == EXIT_NOT_FOUND)
        return xasprintf("exited with %d, as a shell does when it cannot execute a command", status);
    if (ordinary < 0 || status == ordinary)
        return NULL;
    if (ordinary == 0)
        return xasprintf("exited with %d", status);
    return xasprintf("exited with %d, and the earlier ones with %d", status, ordinary);
}

/* Takes the reason over. Returns 0, as a step does that ends the runs. */
static int end_early(const Runner *runner, char *reason, int status)
{
    runner->result->status = status;
    runner->result->failed = true;
    free(EXCHANGE(runner->result->reason, reason));
    return 0;
}

static int interrupted_status(const Launcher *launcher)
{
    return EXIT_SIGNAL_BASE + launcher->relay.received;
}

static int run_unmeasured(Launcher *launcher, char *const *argv, bool gets_input, ChildExit *ret, Error *error)
{
    SCOPED(child_done) Child child = {0};
    int r = launcher_fork(launcher, argv, gets_input, &child, error);
    if (r < 0)
        return r;
    return launcher_run(launcher, &child, /* watch */ NULL, ret, error);
}

/* Returns 1 to go on. */
static int prepare_run(const Runner *runner, Launcher *launcher, Error *error)
{
    setenv("PMUD_SOCKET", client_socket(runner->client), /* overwrite */ true);
    setenv("PMUD_SESSION", runner->session, /* overwrite */ true);
    ChildExit exit = {0};
    char *const argv[] = {"/bin/sh", "-c", (char *)runner->request->prepare, NULL};
    int r = 0;
    /* The timeout is chosen to suit a run, and a build before it may take far longer. */
    int64_t timeout_ns = EXCHANGE(launcher->options.timeout_ns, 0);
    if (runner->request->prepare && !relay_interrupted(&launcher->relay))
        r = run_unmeasured(launcher, argv, /* gets_input */ false, &exit, error);
    launcher->options.timeout_ns = timeout_ns;
    if (r < 0)
        return r;
    if (relay_interrupted(&launcher->relay))
        return end_early(runner, describe_signal("it was interrupted", launcher->relay.received),
                         interrupted_status(launcher));
    SCOPED(free) char *failure = describe_failure(launcher, &exit, /* ordinary */ 0);
    if (!failure)
        return 1;
    launcher_show_errors(launcher);
    return end_early(runner, xasprintf("--prepare %s", failure), EXIT_OWN_FAILURE);
}

static int cannot_execute(const Runner *runner, const ChildExit *exit)
{
    char *reason = xasprintf("cannot run '%.200s': %s", runner->request->argv[0], strerror(exit->exec_errno));
    return end_early(runner, reason, exit->status);
}

static bool goes_on_after_failure(const Runner *runner, const Launcher *launcher)
{
    return runner->request->allow_status && !launcher->relay.received;
}

static int status_of_failure(const Launcher *launcher, const ChildExit *exit)
{
    return exit->status == 0 && launcher->relay.received ? interrupted_status(launcher) : exit->status;
}

int runner_warm_up(Runner *runner, Launcher *launcher, Error *error)
{
    int r = prepare_run(runner, launcher, error);
    if (r <= 0)
        return r;
    ChildExit exit = {0};
    r = run_unmeasured(launcher, runner->request->argv, /* gets_input */ true, &exit, error);
    if (r < 0)
        return r;
    if (exit.exec_errno)
        return cannot_execute(runner, &exit);
    SCOPED(free) char *failure = describe_failure(launcher, &exit, runner->ordinary_status);
    if (!failure || goes_on_after_failure(runner, launcher))
        return 1;
    launcher_show_errors(launcher);
    return end_early(runner, xasprintf("a warm-up run %s", failure), status_of_failure(launcher, &exit));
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

static int report_run(Runner *runner, const ChildExit *exit, const char *failure, Error *error)
{
    SCOPED(json_decref) json_t *outcome = NULL;
    json_t *usage = json_pack("{si sI sI sI sI sb ss* sb sb}", "status", exit->status, "wall_ns",
                              (json_int_t)exit->wall_ns, "user_ns", (json_int_t)exit->user_ns, "system_ns",
                              (json_int_t)exit->system_ns, "maxrss_bytes", (json_int_t)exit->maxrss_bytes, "setuid",
                              runner->setuid, "failure", failure, "allow_status", true, "outlived", exit->outlived);
    int r = client_call(runner->client, "EndRun", usage, &outcome, error);
    if (r < 0) {
        r = unless_stopped(runner, r);
        runner->result->runs += r == 0;
        return r;
    }
    r = count_run(runner, outcome, error);
    if (r < 0 || !json_get_string(outcome, "failure"))
        return r < 0 ? r : 1;
    /* A counted process is gone. A single run may well be there to wait for that, so its own status stands. */
    runner->result->failed = true;
    if (runner->request->repeats > 1 || runner->runs_left > 0)
        runner->result->status = EXIT_OWN_FAILURE;
    return 0;
}

static void follow_phases(void *folder)
{
    phase_folder_follow(folder);
}

static int run_measured(Runner *runner, Launcher *launcher, ChildExit *ret, Error *error)
{
    SCOPED(child_done) Child child = {0};
    int r = launcher_fork(launcher, runner->request->argv, /* gets_input */ true, &child, error);
    if (r == 0)
        r = client_call(runner->client, "BeginRun", json_pack("{si}", "pid", child.pid), NULL, error);
    if (r < 0)
        return runner->result->runs > 0 ? unless_stopped(runner, r) : r;
    phase_folder_start(&runner->folder, runner->session);
    r = launcher_run(launcher, &child, &(LaunchWatch){runner->folder.fd, follow_phases, &runner->folder}, ret, error);
    phase_folder_follow(&runner->folder);
    return r < 0 ? r : 1;
}

int runner_measure(Runner *runner, Launcher *launcher, Error *error)
{
    ChildExit exit = {0};
    int r = prepare_run(runner, launcher, error);
    if (r > 0)
        r = run_measured(runner, launcher, &exit, error);
    if (r <= 0)
        return r;
    if (exit.exec_errno)
        return cannot_execute(runner, &exit);

    RunResult *result = runner->result;
    SCOPED(free) char *failure = describe_failure(launcher, &exit, runner->ordinary_status);
    result->outlived |= exit.outlived;
    if (failure) {
        launcher_show_errors(launcher);
        result->failed = true;
        /* A signal that the last run took in good order has cut no other short, so that run's own status stands. */
        int status = runner->runs_left > 1 ? status_of_failure(launcher, &exit) : exit.status;
        result->status = status ?: result->status;
    } else {
        runner->ordinary_status = exit.status;
        result->status = result->status ?: exit.status;
    }
    r = report_run(runner, &exit, failure, error);
    if (r <= 0)
        return r;
    return !failure || goes_on_after_failure(runner, launcher);
}

/* Keeps the session of the reply, and prints each note once, also where several sessions have it. */
static int call_for_session(Client *client, const char *method, json_t *parameters, RunResult *result, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(client, method, parameters, &reply, error);
    if (r < 0)
        return r;
    json_decref(EXCHANGE(result->session, json_incref(json_object_get(reply, "session"))));
    const json_t *notes = json_object_get(result->session, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_note_once(json_string_value(json_array_get(notes, i)) ?: "");
    return 0;
}

static json_t *start_parameters(const RunRequest *request)
{
    json_t *command = json_array();
    for (char *const *word = request->argv; *word; word++)
        json_array_append_new(command, json_text(*word));
    return json_pack("{so sO so si sb sb ss*}", "name", json_text(request->name), "spec", request->spec, "command",
                     command, "repeats", request->repeats, "exact", request->exact, "lenient", request->lenient,
                     "pairing", request->pairing);
}

/* Before the runs, so that if they fail nothing reads the old session in their place. */
static int delete_earlier(Client *client, const char *name, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL;
    int r = session_show(client, name, &shown, error);
    if (r < 0)
        return r == ERROR_UNKNOWN_NAME ? 0 : r;
    if (!session_is_command(json_object_get(shown, "session")))
        return error_set(error, ERROR_USAGE, "session '%s' did not measure a command; 'pmuctl delete' removes it",
                         name);
    return client_call(client, "Delete", json_pack("{so}", "session", json_text(name)), NULL, error);
}

int runner_start(Client *client, const RunRequest *request, RunResult *result, Runner **ret, Error *error)
{
    SCOPED(runner_free) Runner *runner = xcalloc(1, sizeof(*runner));
    *runner = (Runner){.client = client,
                       .request = request,
                       .result = result,
                       .setuid = command_is_setuid(request->argv[0]),
                       .ordinary_status = request->allow_status ? -1 : 0,
                       .runs_left = request->repeats};
    int r = phase_folder_open(request->phase_dir, client, &runner->folder, error);
    if (r == 0 && request->launch.input && !request->prepare)
        r = input_check(request->launch.input, error);
    if (r == 0 && request->replace)
        r = delete_earlier(client, request->name, error);
    if (r == 0)
        r = call_for_session(client, "StartCommand", start_parameters(request), result, error);
    if (r < 0)
        return r;
    runner->session = xstrdup(json_get_string(result->session, "name"));
    *ret = STEAL(runner);
    return 0;
}

int runner_finish(Runner *runner, bool at_planned_end, Error *error)
{
    RunResult *result = runner->result;
    result->complete = runner->runs_left == 0;
    json_t *parameters = json_pack("{so sb}", "reason", json_text(result->reason), "at_planned_end", at_planned_end);
    int r = call_for_session(runner->client, "FinishCommand", parameters, result, error);
    result->failed |= json_get_integer(result->session, "failed_runs") > 0;
    /* A session with nothing in it would only take up its name. */
    if (r == 0 && result->runs == 0)
        r = client_call(runner->client, "Delete", json_pack("{ss}", "session", runner->session), NULL, error);
    return r;
}

void runner_free(Runner *runner)
{
    if (!runner)
        return;
    phase_folder_done(&runner->folder);
    free(runner->session);
    free(runner);
}

/* The cursor goes back, so that whatever the command prints overwrites the line. */
static int step_with_progress(Runner *runner, Launcher *launcher, bool warms_up, unsigned done, Error *error)
{
    json_int_t total = warms_up ? runner->request->warmups : done + runner->runs_left;
    bool shown = isatty(STDERR_FILENO) && (total > 1 || runner->request->warmups > 0);
    if (shown)
        fprintf(stderr, "\033[K%s %u of %lld\r", warms_up ? "warm-up" : "run", done + 1, total);
    int r = warms_up ? runner_warm_up(runner, launcher, error) : runner_measure(runner, launcher, error);
    if (shown)
        fputs("\033[K", stderr);
    return r;
}

static int run_all(Runner *runner, Launcher *launcher, Error *error)
{
    int r = 1;
    for (unsigned done = 0; r > 0 && done < runner->request->warmups; done++)
        r = step_with_progress(runner, launcher, /* warms_up */ true, done, error);
    while (r > 0 && runner->runs_left > 0)
        r = step_with_progress(runner, launcher, /* warms_up */ false, runner->result->runs, error);
    if (runner->request->warmups == 0 && runner->result->runs > 1 && input_was_copied(&launcher->input))
        log_warning("the first run's wall-clock includes any wait for the pipe's writer, and the others read a copy; "
                    "--warmup 1 leaves that run out");
    return MIN(r, 0);
}

int runner_run(Client *client, const RunRequest *request, RunResult *ret, Error *error)
{
    SCOPED(runner_free) Runner *runner = NULL;
    SCOPED(launcher_done) Launcher launcher = LAUNCHER_CLOSED;
    bool repeated = request->repeats + request->warmups > 1 || request->exact;
    int r = runner_start(client, request, ret, &runner, error);
    if (r < 0)
        return r;
    r = launcher_open(request->launch, repeated, &launcher, error);
    if (r == 0 && request->on_session)
        request->on_session(request->context, runner->session);
    if (r == 0)
        r = run_all(runner, &launcher, error);
    if (r < 0 && runner->result->runs > 0)
        return r;
    Error later;
    int finished = runner_finish(runner, /* at_planned_end */ false, r < 0 ? &later : error);
    if (ret->reason && ret->runs == 0)
        log_error("%s", ret->reason);
    return r ?: finished;
}

void run_result_done(RunResult *result)
{
    json_decref(result->session);
    free(result->reason);
    free(result->passes.items);
    *result = (RunResult){0};
}
