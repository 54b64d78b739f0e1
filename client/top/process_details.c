#include "client/top/process_details.h"

#include <fcntl.h>

#include "client/select.h"
#include "lib/log.h"
#include "lib/text.h"

ProcessDetails process_details_prepare(const Step *step, int64_t step_ns)
{
    ProcessDetails details = {.since_ns = step->time_ns - MAX(step->length_ns, step_ns),
                              .until_ns = step->time_ns,
                              .length_ns = step->length_ns};
    ARRAY_FOREACH (row, step->rows) {
        ProcessDetail *detail = xcalloc(1, sizeof(*detail));
        detail->target = xstrdup(row->subject->name);
        detail->command = xstrdup(row->subject->task.command);
        detail->pid = row->subject->task.pid;
        map_put_named(&details.by_target, detail->target, detail);
    }
    return details;
}

bool process_details_are_of(const ProcessDetails *details, const Step *step)
{
    return details->until_ns == step->time_ns && details->length_ns == step->length_ns &&
           details->by_target.count == step->rows.count;
}

typedef struct {
    ProcessDetails *details;
    Map users; /* By uid. Looking one up may mean asking a server. */
} DetailReader;

static void detail_reader_done(DetailReader *reader)
{
    MAP_FOREACH (entry, &reader->users)
        free(entry->value);
    map_done(&reader->users);
}

DEFINE_SCOPED_VALUE(DetailReader, detail_reader_done)

static void set_user(DetailReader *reader, ProcessDetail *detail, uid_t uid)
{
    if (!map_get(&reader->users, uid))
        map_put(&reader->users, uid, user_text(uid));
    free(EXCHANGE(detail->user, xstrdup(map_get(&reader->users, uid))));
}

static int take_processes(void *context, json_t *reply, Error *error)
{
    (void)error;
    DetailReader *reader = context;
    size_t i;
    const json_t *process;
    json_array_foreach (json_object_get(reply, "processes"), i, process) {
        ProcessDetail *detail = map_get_named(&reader->details->by_target, json_get_string(process, "target") ?: "");
        if (!detail)
            continue;
        const char *program = json_get_string(process, "command_line") ?: json_get_string(process, "executable");
        if (json_is_integer(json_object_get(process, "uid")))
            set_user(reader, detail, json_get_integer(process, "uid"));
        free(EXCHANGE(detail->end, process_end_text(process)));
        free(EXCHANGE(detail->program, xstrdup(program)));
        detail->parent = json_get_integer(process, "parent");
        detail->started_ns = json_get_integer(process, "started_ns");
        detail->ended_ns = json_get_integer(process, "ended_ns");
    }
    return 0;
}

static int query_pids(DetailReader *reader, Client *client, const char *session, json_t *pids, Error *error)
{
    const ProcessDetails *details = reader->details;
    SCOPED(free) char *since = select_time_text(details->since_ns), *until = select_time_text(details->until_ns);
    json_t *parameters = json_pack("{so s{ss ss} sO}", "session", json_text(session), "select", "since", since, "until",
                                   until, "pids", pids);
    return client_stream(client, "ListProcesses", parameters, take_processes, reader, error);
}

void process_details_query(ProcessDetails *details, Client *client, const char *session)
{
    SCOPED(json_decref) json_t *pids = json_array();
    MAP_FOREACH (entry, &details->by_target) {
        const ProcessDetail *detail = entry->value;
        if (detail->pid)
            json_array_append_new(pids, json_integer(detail->pid));
    }
    SCOPED(detail_reader_done) DetailReader reader = {.details = details};
    Error error;
    int r = 0;
    if (json_array_size(pids) > 0)
        r = query_pids(&reader, client, session, pids, &error);
    if (r < 0)
        log_warning("cannot tell the processes' users and ends: %s", error.message);
}

static void read_user(DetailReader *reader, ProcessDetail *detail)
{
    SCOPED(free) char *path = xasprintf("/proc/%d/status", detail->pid);
    SCOPED(close) int file = open(path, O_RDONLY | O_CLOEXEC);
    char status[1024] = "";
    ssize_t size = file < 0 ? -1 : read(file, status, sizeof(status) - 1);
    /* The pid may be another process's by now, or of another namespace. A kernel thread has a longer name here. */
    const char *command = text_after(status, "Name:\t"), *uid = strstr(status, "\nUid:");
    if (size > 0 && command && text_after(command, detail->command) && uid)
        set_user(reader, detail, strtoul(uid + strlen("\nUid:"), NULL, 10));
}

void process_details_read_users(ProcessDetails *details)
{
    SCOPED(detail_reader_done) DetailReader reader = {.details = details};
    MAP_FOREACH (entry, &details->by_target)
        read_user(&reader, entry->value);
}

void process_details_done(ProcessDetails *details)
{
    MAP_FOREACH (entry, &details->by_target) {
        ProcessDetail *detail = entry->value;
        free(detail->target);
        free(detail->command);
        free(detail->user);
        free(detail->end);
        free(detail->program);
        free(detail);
    }
    map_done(&details->by_target);
}
