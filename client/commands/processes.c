#include <pwd.h>

#include "client/client.h"
#include "client/display/local_time.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "client/output.h"
#include "client/range.h"
#include "client/select.h"
#include "lib/log.h"
#include "lib/map.h"

/* Widths are fitted to this many lines at a time, so that memory does not grow with the range. */
#define LINES_PER_PAGE 10000

typedef struct {
    bool json;
    size_t count;
    Table *table;
    Map user_names;
} ProcessView;

static void process_view_done(ProcessView *view)
{
    table_free(view->table);
    MAP_FOREACH (entry, &view->user_names)
        free(entry->value);
    map_done(&view->user_names);
}

DEFINE_SCOPED_VALUE(ProcessView, process_view_done)

static const char *user_text(ProcessView *view, const json_t *process)
{
    if (!json_is_integer(json_object_get(process, "uid")))
        return "-";
    uid_t uid = json_get_integer(process, "uid");
    char *name = map_get(&view->user_names, uid);
    if (name)
        return name;
    const struct passwd *user = getpwuid(uid);
    name = user ? xstrdup(user->pw_name) : xasprintf("%u", uid);
    map_put(&view->user_names, uid, name);
    return name;
}

static char *end_text(const json_t *process)
{
    int signal = (int)json_get_integer(process, "signal");
    if (json_get_bool(process, "oom_killed"))
        return xstrdup("OOM kill");
    if (signal != 0)
        return sigabbrev_np(signal) ? xasprintf("SIG%s", sigabbrev_np(signal)) : xasprintf("signal %d", signal);
    if (json_is_integer(json_object_get(process, "exit_status")))
        return xasprintf("exit %lld", json_get_integer(process, "exit_status"));
    return xstrdup(json_get_integer(process, "ended_ns") ? "ended" : "-");
}

static void add_line(ProcessView *view, const json_t *process)
{
    if (!view->table) {
        view->table = table_new("lrlrrllll");
        table_add_texts(view->table, "STARTED", "LASTED", "END", "PID", "PARENT", "USER", "COMMAND", "CGROUP",
                        "PROGRAM");
    }
    Table *table = view->table;
    int64_t started_ns = json_get_integer(process, "started_ns"), ended_ns = json_get_integer(process, "ended_ns");
    SCOPED(free) char *end = end_text(process);
    table_add(table, "%.*s", (int)strlen("YYYY-MM-DD HH:MM:SS"), started_ns ? local_time_text(started_ns).text : "-");
    table_add(table, "%s", started_ns && ended_ns ? quantity_format_age(MAX(ended_ns - started_ns, 0)).text : "-");
    table_add(table, "%s", end);
    table_add(table, "%lld", json_get_integer(process, "pid"));
    if (json_is_integer(json_object_get(process, "parent")))
        table_add(table, "%lld", json_get_integer(process, "parent"));
    else
        table_add(table, "-");
    table_add_texts(table, user_text(view, process), json_get_string(process, "command"),
                    json_get_string(process, "cgroup"),
                    json_get_string(process, "command_line") ?: json_get_string(process, "executable") ?: "-");
}

static void print_page(ProcessView *view)
{
    if (view->table)
        table_print(view->table, stdout);
    table_free(STEAL(view->table));
}

static int take_reply(void *context, json_t *reply, Error *error)
{
    ProcessView *view = context;
    print_notes(json_object_get(reply, "notes"));
    size_t i;
    const json_t *process;
    json_array_foreach (json_object_get(reply, "processes"), i, process) {
        view->count++;
        if (view->json) {
            fputs(view->count == 1 ? "[\n" : ",\n", stdout);
            json_dumpf(process, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
            continue;
        }
        add_line(view, process);
        if (view->count % LINES_PER_PAGE == 0)
            print_page(view);
    }
    return output_finish(&(Output){.stream = stdout}, error);
}

static int add_pids(const json_t *lists, json_t *parameters, Error *error)
{
    SCOPED(strings_done) Strings words = {0};
    for (size_t i = 0; i < json_array_size(lists); i++)
        strings_split(&words, json_string_value(json_array_get(lists, i)), ",");
    if (!lists)
        return 0;
    json_t *pids = json_array();
    json_object_set_new(parameters, "pids", pids);
    ARRAY_FOREACH (word, words) {
        char *end;
        long long pid = strtoll(*word, &end, 10);
        if (*end || pid < 1 || pid > INT32_MAX)
            return error_set(error, ERROR_USAGE, "'%.400s' is not a process id", *word);
        json_array_append_new(pids, json_integer(pid));
    }
    return words.count > 0 ? 0 : error_set(error, ERROR_USAGE, "--pid names no process");
}

static int run_processes(const Invocation *invocation, Error *error)
{
    SCOPED(json_decref) json_t *select = NULL;
    SCOPED(free) char *session = NULL;
    int r = range_resolve(invocation, invocation_session(invocation, 0), (SessionCriteria){0}, &session, error);
    if (r == 0)
        r = select_from_options(invocation->options, &select, error);
    if (r < 0)
        return r;
    SCOPED(json_decref)
    json_t *parameters = json_pack("{so sO}", "session", json_text(session), "select", select);
    SCOPED(process_view_done) ProcessView view = {.json = invocation->json};
    r = add_pids(json_object_get(invocation->options, "pid"), parameters, error);
    if (r == 0)
        r = client_stream(invocation->client, "ListProcesses", STEAL(parameters), take_reply, &view, error);
    if (r < 0)
        return r;
    if (view.json)
        puts(view.count > 0 ? "\n]" : "[]");
    else if (view.count == 0)
        log_warning("no such process has a row in that time");
    print_page(&view);
    return output_finish(&(Output){.stream = stdout}, error);
}

static const Option process_options[] = {
    {"cgroup", 0, OPTION_TEXTS, "X", "Only in or below this cgroup: a path, glob, systemd unit or container"},
    {"pid", 0, OPTION_TEXTS, "LIST", "Only these processes"},
    {0},
};

static const Command processes_command = {
    .name = "processes",
    .usage = "[NAME]",
    .summary = "List the processes that ran, with their users and how they ended",
    .examples = "pmuctl processes --since -15m --cgroup cron.service\n"
                "pmuctl processes --since 'yesterday 03:10' --until 'yesterday 03:20' --pid 4711 --json",
    .max_arguments = 1,
    .options = {range_options, process_options},
    .private_use = PRIVATE_READS,
    .run = run_processes,
};
REGISTER_COMMAND(processes_command);
