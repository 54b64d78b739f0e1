#include "client/pyprofiler/profiler.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/profile/profile.h"
#include "client/pyprofiler/follower.h"
#include "client/pyreader/reader.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "lib/thread.h"

#define MAX_RESULT_BYTES (32 << 20)
/* A read of memory can hang, as on a mapped file whose server is gone. */
#define READER_TIMEOUT_NS (20 * NS_PER_S)

struct PythonProfiler {
    char *socket, *session, *mark;
    PythonSummary *summary;
    pid_t reader; /* 0 if it could not be started. */
    ProcessFollower follower;
    pthread_t following, storing;
    bool owns_session, follows, stores, whole;
    UnreadProcesses unread; /* According to the reader. */
    Error not_started, not_stored;
};

char *python_profiler_mark(const char *session)
{
    return xasprintf("%d:%s", getpid(), session ?: "");
}

static void *follow(void *argument)
{
    follower_run(argument);
    return NULL;
}

static void take_result(PythonProfiler *profiler, Client *client, json_t *result)
{
    const char *problem = json_get_string(result, "problem");
    if (problem) {
        unread_add(&profiler->unread, json_get_integer(result, "pid"), problem);
        return;
    }
    profiler->whole = json_object_size(result) == 0;
    if (profiler->whole)
        return;
    if (profiler->summary)
        python_summary_add(profiler->summary, result);
    if (!profiler->session)
        return;
    json_object_set_new(result, "session", json_text(profiler->session));
    Error error;
    if (client_call(client, "AddProfile", json_incref(result), NULL, &error) < 0)
        profiler->not_stored = error;
}

static void *store(void *argument)
{
    PythonProfiler *profiler = argument;
    SCOPED(client_free) Client *client = client_new(profiler->socket, NULL, PRIVATE_NEVER);
    SCOPED(varlink_reader_done)
    VarlinkReader results = {.socket = profiler->follower.sockets.results, .limit = MAX_RESULT_BYTES};
    for (int r = 1; r > 0;) {
        SCOPED(json_decref) json_t *result = NULL;
        Error error;
        r = varlink_read(&results, &result, &error);
        if (r > 0)
            take_result(profiler, client, result);
        if (r < 0)
            profiler->not_stored = error;
    }
    shutdown(results.socket, SHUT_RDWR);
    return NULL;
}

PythonProfiler *python_profiler_start(const PythonRequest *request)
{
    PythonProfiler *profiler = xcalloc(1, sizeof(*profiler));
    SCOPED(free) char *mark = python_profiler_mark(request->session);
    profiler->mark = xasprintf(PROFILER_VARIABLE "=%s", mark);
    profiler->socket = xstrdup(request->socket);
    profiler->session = xstrdup(request->session);
    profiler->owns_session = request->owns_session;
    profiler->summary = request->summary;
    ProcessFollower *follower = &profiler->follower;
    pid_t reader = reader_start(request->frequency_hz, request->tasks, &follower->sockets, &profiler->not_started);
    if (reader < 0)
        return profiler;
    profiler->reader = reader;
    family_open(&follower->family, &request->pids, request->earlier_children, profiler->mark);
    follower->last_birth_ns = clock_ns(CLOCK_MONOTONIC);
    follower_check(follower);

    int r = thread_start(&profiler->storing, "store", store, profiler);
    profiler->stores = r == 0;
    if (r == 0)
        r = thread_start(&profiler->following, "follow", follow, follower);
    profiler->follows = r == 0;
    if (r < 0)
        error_write(&profiler->not_started, r, "cannot start a thread to read Python's stacks: %s", strerror(-r));
    return profiler;
}

static void end_reader(PythonProfiler *profiler)
{
    const ReaderSockets *sockets = &profiler->follower.sockets;
    shutdown(sockets->offers, SHUT_RDWR);
    shutdown(sockets->messages, SHUT_RDWR);
    if (profiler->follows)
        pthread_join(profiler->following, NULL);
    struct timespec deadline = timespec_from_ns(clock_ns(CLOCK_REALTIME) + READER_TIMEOUT_NS);
    int r = profiler->stores ? pthread_timedjoin_np(profiler->storing, NULL, &deadline) : ESRCH;
    if (r != 0)
        kill(profiler->reader, SIGKILL);
    if (r == ETIMEDOUT)
        pthread_join(profiler->storing, NULL);
    TEMP_FAILURE_RETRY(waitpid(profiler->reader, NULL, 0));
    close(sockets->offers);
    close(sockets->messages);
    close(sockets->results);
    family_done(&profiler->follower.family);
}

void python_profiler_stop(PythonProfiler *profiler, Strings *problems)
{
    if (profiler->reader)
        end_reader(profiler);
    unread_describe(&profiler->follower.unread, problems);
    unread_describe(&profiler->unread, problems);
    if (profiler->not_started.code)
        strings_add(problems, profiler->not_started.message);
    else if (!profiler->whole)
        strings_add(problems, "the reader of Python's stacks crashed, hung or was killed, so the profile ends early");
    if (profiler->not_stored.code)
        strings_add_unique(problems, "the profile is not stored in full: %s", profiler->not_stored.message);
    free(profiler->socket);
    free(profiler->session);
    free(profiler->mark);
    free(profiler);
}

/* Only a session that has stopped has counted all its CPU time. */
static int stop_and_print_coverage(const char *socket, const char *session, FILE *out, Error *error)
{
    SCOPED(client_free) Client *client = client_new(socket, NULL, PRIVATE_NEVER);
    int r = client_call(client, "Stop", json_pack("{ss}", "session", session), NULL, error);
    if (r < 0)
        return r;
    SCOPED(profile_done) Profile profile = {0};
    r = profile_read(&(ProfileQuery){.client = client, .session = session}, &profile, error);
    if (r < 0)
        return profile_is_absent(r) ? 0 : r;
    ARRAY_FOREACH (source, profile.sources) {
        SCOPED(free) char *text = source_describe(source);
        fprintf(out, "pmud: %s\n", text);
    }
    return 0;
}

void python_profiler_report(PythonProfiler *profiler, const char *unstored, FILE *out)
{
    const PythonSummary *summary = profiler->summary;
    SCOPED(free) char *session = profiler->session ? text_printable(profiler->session) : NULL;
    SCOPED(free) char *own_session = profiler->owns_session ? xstrdup(profiler->session) : NULL;
    SCOPED(free) char *socket = xstrdup(profiler->socket);
    SCOPED(strings_done) Strings problems = {0};
    python_profiler_stop(profiler, &problems);
    python_summary_print(summary, out);
    Error error;
    if (own_session && stop_and_print_coverage(socket, own_session, out, &error) < 0)
        strings_add(&problems, error.message);
    if (summary->lines.count == 0 && problems.count == 0)
        fputs("pmud: the code ended before the first sample\n", out);
    if (!session)
        strings_add_unique(&problems, "the profile is not stored: %s", unstored);
    ARRAY_FOREACH (problem, problems) {
        SCOPED(free) char *text = text_printable(*problem);
        fprintf(out, "pmud: %s\n", text);
    }
    if (session && summary->lines.count > 0)
        fprintf(out, "pmud: see 'pmuctl profile %s --lines' or 'pmuctl export flamegraph %s'\n", session, session);
    fflush(out);
}
