/* The methods that measure a command. They act on the session that their connection holds. */
#include "session/command.h"
#include "api/call.h"
#include "store/health.h"

#define MAX_REPEATS 1000000
/* A glob can make a command of a megabyte, which every `list` would then carry. */
#define MAX_KEPT_COMMAND_BYTES 4096

static void shorten_command(Strings *words)
{
    size_t kept = 0;
    for (size_t length = 0; kept < words->count; kept++) {
        length += strlen(words->items[kept]) + 1;
        if (length > MAX_KEPT_COMMAND_BYTES)
            break;
    }
    if (kept == words->count)
        return;
    while (words->count > kept)
        free(words->items[--words->count]);
    strings_add(words, "...");
}

static int start_command(Call *call, Error *error)
{
    SCOPED(strings_done) Strings words = {0};
    const char *pairing = json_get_string(call->parameters, "pairing");
    json_int_t repeats = json_get_integer_or(call->parameters, "repeats", 1);
    bool exact = json_get_bool(call->parameters, "exact"), lenient = json_get_bool(call->parameters, "lenient");
    int r = session_label_check(pairing, "a pairing", error);
    if (r == 0)
        r = json_to_strings(json_object_get(call->parameters, "command"), "command", &words, error);
    if (r < 0)
        return r;
    if (repeats < 1 || repeats > MAX_REPEATS)
        return error_set(error, ERROR_USAGE, "a command is repeated 1 to %d times", MAX_REPEATS);
    ConnectionState *connection_state = call->connection_state;
    if (connection_state->command)
        return error_set(error, ERROR_USAGE, "this connection is measuring a command already");

    shorten_command(&words);
    SessionRequest request = {.owner = call->caller.uid,
                              .name = json_get_string(call->parameters, "name"),
                              .spec = json_object_get(call->parameters, "spec")};
    request.command =
        &(CommandRequest){.words = words, .repeats = repeats, .exact = exact, .lenient = lenient, .pairing = pairing};
    r = sessions_start(call->daemon->sessions, &request, &connection_state->command, error);
    if (r < 0)
        return r;
    connection_state->reserves_hardware = exact && session_uses_hardware(connection_state->command);
    if (connection_state->reserves_hardware)
        sessions_reserve_hardware(call->daemon->sessions, 1, 0);
    return call_reply(call, json_pack("{so}", "session", session_describe(connection_state->command)));
}

static int require_command(const Call *call, Error *error)
{
    if (!call->connection_state->command)
        return error_set(error, ERROR_USAGE, "this connection has not called StartCommand");
    return 0;
}

static int check_pid(json_int_t pid, Error *error)
{
    return pid > 0 && pid <= INT32_MAX ? 0 : error_set(error, ERROR_USAGE, "%lld is not a process id", pid);
}

static int begin_run(Call *call, Error *error)
{
    json_int_t pid = json_get_integer(call->parameters, "pid");
    int r = require_command(call, error);
    if (r == 0)
        r = check_pid(pid, error);
    if (r == 0)
        r = session_begin_run(call->connection_state->command, pid, error);
    if (r < 0)
        return r;
    return call_reply(call, NULL);
}

static int end_run(Call *call, Error *error)
{
    const json_t *given = call->parameters;
    json_int_t wall = json_get_integer(given, "wall_ns"), maxrss = json_get_integer(given, "maxrss_bytes");
    json_int_t user = json_get_integer(given, "user_ns"), system = json_get_integer(given, "system_ns");
    int status = (int)json_get_integer(given, "status");
    bool allow_status = json_get_bool(given, "allow_status");
    const char *failure = json_get_string(given, "failure");
    int r = require_command(call, error);
    if (r == 0)
        r = session_label_check(failure, "a failure", error);
    if (r < 0)
        return r;
    if (wall < 0 || user < 0 || system < 0 || maxrss < 0 || wall > INT64_MAX / 4 || user > INT64_MAX / 4 ||
        system > INT64_MAX / 4)
        return error_set(error, ERROR_USAGE, "a run's times or size are out of range");
    RunOutcome outcome;
    CommandUsage usage = {.wall_ns = wall,
                          .user_ns = user,
                          .system_ns = system,
                          .maxrss_bytes = maxrss,
                          .setuid = json_get_bool(given, "setuid"),
                          .outlived = json_get_bool(given, "outlived")};
    SCOPED(free) char *by_status = status != 0 && !allow_status ? xasprintf("exited with %d", status) : NULL;
    r = session_end_run(call->connection_state->command, &usage, status, failure ?: by_status, &outcome, error);
    if (r < 0)
        return r;
    return call_reply(call, json_pack("{sb si so? sI ss*}", "kept", outcome.kept, "pass", outcome.pass, "shared_ns",
                                      outcome.shared_ns < 0 ? NULL : json_integer(outcome.shared_ns), "runs_left",
                                      (json_int_t)outcome.runs_left, "failure", outcome.failure));
}

static int begin_side_phase(Call *call, Error *error)
{
    const char *label = json_get_string(call->parameters, "label");
    json_int_t pid = json_get_integer(call->parameters, "pid");
    int r = require_command(call, error);
    if (r == 0)
        r = check_pid(pid, error);
    if (r == 0)
        r = session_label_check(label, "a phase's label", error);
    if (r == 0)
        r = session_set_side_phase(call->connection_state->command, label, pid, error);
    if (r < 0)
        return r;
    return call_reply(call, NULL);
}

static int end_side_phase(Call *call, Error *error)
{
    const char *label = json_get_string(call->parameters, "label");
    int r = require_command(call, error);
    if (r == 0)
        r = session_set_side_phase(call->connection_state->command, label, /* pid */ 0, error);
    if (r < 0)
        return r;
    return call_reply(call, NULL);
}

/* So that no later comparison takes what is left for the whole. */
static void note_loss(Store *store, int64_t id)
{
    SCOPED(session_record_done) SessionRecord record = {0};
    bool exists = store_get_session(store, id, &record);
    if (!exists || record.reason)
        return;
    record.reason = xstrdup("some of its intervals could not be stored");
    store_save_session(store, &record);
}

static int finish_command(Call *call, Error *error)
{
    const char *reason = json_get_string(call->parameters, "reason");
    int r = require_command(call, error);
    if (r == 0)
        r = session_label_check(reason, "a reason", error);
    if (r < 0)
        return r;
    SCOPED(session_unref) Session *session = session_ref(call->connection_state->command);
    if (json_get_bool(call->parameters, "at_planned_end"))
        session_note_planned_end(session);
    connection_state_release(call->connection_state, call->daemon->sessions, reason);
    int64_t id = session_identity(session)->id;
    r = store_sync_whole(call->daemon->store, id, /* dropped_before */ 0, error);
    if (r < 0) {
        note_loss(call->daemon->store, id);
        return error_prefix(error, "the measurement is not all stored: ");
    }
    return call_reply(call, json_pack("{so}", "session", session_describe(session)));
}

static const Method method_start = {
    .name = "io.pmud.StartCommand", .needs_store = true, .effort = EFFORT_WORK, .run = start_command};
static const Method method_begin_run = {.name = "io.pmud.BeginRun", .run = begin_run};
static const Method method_end_run = {.name = "io.pmud.EndRun", .effort = EFFORT_APPEND, .run = end_run};
static const Method method_begin_side_phase = {
    .name = "io.pmud.BeginSidePhase", .effort = EFFORT_APPEND, .run = begin_side_phase};
static const Method method_end_side_phase = {
    .name = "io.pmud.EndSidePhase", .effort = EFFORT_APPEND, .run = end_side_phase};
static const Method method_finish = {.name = "io.pmud.FinishCommand", .run = finish_command};
REGISTER_METHOD(method_start);
REGISTER_METHOD(method_begin_run);
REGISTER_METHOD(method_end_run);
REGISTER_METHOD(method_begin_side_phase);
REGISTER_METHOD(method_end_side_phase);
REGISTER_METHOD(method_finish);
