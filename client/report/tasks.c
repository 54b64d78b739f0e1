/* The busiest commands and processes, and the OOM kills. */
#include "client/blame/names.h"
#include "client/display/column_facts.h"
#include "client/display/task_name.h"
#include "client/report/report.h"
#include "client/session.h"
#include "lib/text.h"

#define MAX_TASK_ROWS 500
#define MAX_TASK_VALUES 25000
#define MAX_OOM_KILLS 200
#define MAX_PROGRAM_BYTES 300

/* By the names of the sheet's targets, which the map borrows. */
static Map map_targets(const json_t *sheet)
{
    Map targets = {0};
    size_t i;
    json_t *target;
    json_array_foreach (json_object_get(sheet, "targets"), i, target)
        map_put_named(&targets, json_get_string(target, "name"), target);
    return targets;
}

static void split_names(const Report *report, json_t *sheet)
{
    SCOPED(map_done) Map cgroups = map_targets(json_object_get(report->data, "table"));
    size_t i;
    json_t *target;
    json_array_foreach (json_object_get(sheet, "targets"), i, target) {
        Record record = {.scope = sheet_scope(sheet),
                         .target = json_get_string(target, "name"),
                         .label = json_get_string(target, "label")};
        SCOPED(task_name_done) TaskNameParts name = task_name_split(&record, &cgroups);
        json_object_update_new(target, json_pack("{so so so si}", "cgroup", json_text(name.cgroup), "caption",
                                                 json_text(name.cgroup_caption), "command", json_text(name.command),
                                                 "pid", name.pid));
    }
}

/* Two processes share a target if a pid was reused. Then it keeps only what is true of both. */
static void describe_target(json_t *target, const json_t *process)
{
    /* Command lines stay out, since they can hold secrets and a report is passed on. */
    const char *executable = json_get_string(process, "executable");
    SCOPED(free) char *program = executable ? xstrndup(executable, MAX_PROGRAM_BYTES) : NULL;
    SCOPED(free) char *end = process_end_text(process);
    SCOPED(free)
    char *user = json_is_integer(json_object_get(process, "uid")) ? user_text(json_get_integer(process, "uid")) : NULL;
    const struct {
        const char *key, *text;
    } members[] = {{"user", user}, {"end", end}, {"executable", program}};
    for (size_t i = 0; i < LENGTH_OF(members); i++) {
        bool differs = json_object_get(target, members[i].key) &&
                       !text_equal(json_get_string(target, members[i].key), members[i].text);
        json_object_set_new(target, members[i].key, json_text(differs || !members[i].text ? "" : members[i].text));
    }
}

static int take_processes(void *context, json_t *reply, Error *error)
{
    (void)error;
    const Map *targets = context;
    size_t i;
    const json_t *process;
    json_array_foreach (json_object_get(reply, "processes"), i, process) {
        json_t *target = map_get_named(targets, json_get_string(process, "target") ?: "");
        if (target)
            describe_target(target, process);
    }
    return 0;
}

static int describe_processes(Report *report, json_t *sheet, Error *error)
{
    SCOPED(map_done) Map targets = map_targets(sheet);
    SCOPED(json_decref) json_t *pids = json_array();
    MAP_FOREACH (entry, &targets)
        if (json_get_integer(entry->value, "pid") > 0)
            json_array_append(pids, json_object_get(entry->value, "pid"));
    if (json_array_size(pids) == 0)
        return 0;
    json_t *parameters = json_pack("{so s{sO* sO*} sO}", "session", json_text(report->source.session), "select",
                                   "since", json_object_get(report->asked, "since"), "until",
                                   json_object_get(report->asked, "until"), "pids", pids);
    return client_stream(report->source.client, "ListProcesses", parameters, take_processes, &targets, error);
}

static int add_tasks(Report *report, Scope by, const char *key, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, by), *sheet = NULL;
    json_object_del(select, "own_use");
    /* One more row than the table holds shows whether there are others. */
    const char *work = layout_work_column(session_latest_layout(report->shown), /* own */ true);
    json_object_update_new(select, json_pack("{ss* si}", "sort", work, "top", MAX_TASK_ROWS + 1));
    SheetLimits limits = {MAX_TASK_ROWS, MAX_TASK_VALUES, .truncates = true};
    int r = sheet_query_if_present(&report->source, select, limits, &sheet, error);
    if (r == ERROR_LIMIT) {
        note_add(&report->source.notes, NOTE_OTHER, "the %s are left out: %s", key, error->message);
        return 0;
    }
    if (r < 0 || !sheet)
        return r;
    split_names(report, sheet);
    json_object_set(report->data, key, sheet);
    return by == SCOPE_PROCESS ? describe_processes(report, sheet, error) : 0;
}

static bool lists_tasks(const Report *report)
{
    return session_ever_had_processes(report->shown) && !json_object_get(report->asked, "by") &&
           !report_names_series(report);
}

int gather_commands(Report *report, Error *error)
{
    if (!lists_tasks(report) || sheet_scope(json_object_get(report->data, "table")) == SCOPE_COMMAND)
        return 0;
    return add_tasks(report, SCOPE_COMMAND, "commands", error);
}

int gather_processes(Report *report, Error *error)
{
    return lists_tasks(report) ? add_tasks(report, SCOPE_PROCESS, "processes", error) : 0;
}

typedef struct {
    const Report *report;
    json_t *kills;
    json_t *times; /* Of every cgroup's kills, by the words that blame has for them. */
    size_t count;
} KillList;

static int take_kills(void *context, json_t *reply, Error *error)
{
    (void)error;
    KillList *list = context;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(reply, "entries"), i, entry) {
        const json_t *details = json_object_get(entry, "details");
        SCOPED(free) char *words = time_text(json_get_integer(entry, "time_ns"));
        if (json_object_size(list->times) < MAX_OOM_KILLS)
            json_object_set(list->times, words, json_object_get(entry, "time_ns"));
        if (!report_concerns(list->report, json_get_string(details, "cgroup") ?: ""))
            continue;
        list->count += 1 + json_get_integer(details, "omitted");
        if (json_array_size(list->kills) == MAX_OOM_KILLS)
            continue;
        json_array_append_new(list->kills, json_pack("{sO sO sO*}", "time_ns", json_object_get(entry, "time_ns"),
                                                     "text", json_object_get(entry, "text"), "command",
                                                     json_object_get(details, "command")));
    }
    return 0;
}

int gather_oom_kills(Report *report, Error *error)
{
    KillList list = {report, json_array(), json_object(), 0};
    json_object_update_new(report->data, json_pack("{so so}", "oom_kills", list.kills, "oom_kill_times", list.times));
    json_t *parameters =
        json_pack("{so sI sI s[s]}", "session", json_text(report->source.session), "since_ns",
                  (json_int_t)report->since_ns, "until_ns", (json_int_t)report->until_ns + 1, "kinds", "oom_kill");
    int r = client_stream(report->source.client, "Timeline", parameters, take_kills, &list, error);
    if (r < 0)
        return r;
    if (list.count > json_array_size(list.kills))
        note_add(&report->source.notes, NOTE_OTHER, "the report lists %zu of %zu OOM kills",
                 json_array_size(list.kills), list.count);
    return json_object_set_new(report->data, "oom_kill_count", json_integer(list.count));
}
