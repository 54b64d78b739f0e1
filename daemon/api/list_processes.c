/* io.pmud.ListProcesses. */
#include "api/long_list.h"
#include "api/reply_writer.h"
#include "api/session_choice.h"
#include "query/inspection.h"
#include "views/processes.h"

static int read_pids(const json_t *array, Map *pids, Error *error)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *pid = json_array_get(array, i);
        if (json_integer_value(pid) < 1)
            return error_set(error, ERROR_USAGE, "'pids' must be whole numbers from 1");
        map_put(pids, json_integer_value(pid), pid);
    }
    return 0;
}

static int answer(Call *call, const SessionRecord *session, const Selection *selection, const Map *pids,
                  NoteList *notes, Error *error)
{
    ReplyWriter reply_writer = reply_writer_for(call);
    History history = {.store = call->daemon->store, .session = session->id, .reply_writer = &reply_writer};
    SCOPED(grouping_done) Grouping grouping = grouping_begin(selection);
    SCOPED(long_list_done) LongList list = {.call = call, .session = session->name, .member = "processes"};
    ProcessSearch search = {
        .history = &history, .grouping = &grouping, .pids = pids, .take = long_list_add, .context = &list};
    int r = history_begin(&history, selection, notes, error);
    if (r == 0)
        r = inspect_session(&history, &grouping, INSPECT_TO_ANSWER, error);
    if (r == 0)
        r = grouping_decide(&grouping, notes, error);
    if (r == 0)
        r = processes_list(&search, error);
    if (r < 0)
        return r;
    history_note_rollups(&history, /* summary */ false, notes);
    history_note_damage(&history, notes);
    return long_list_finish(&list, notes, error);
}

static int run_list_processes(Call *call, Error *error)
{
    const char *name = json_get_string(call->parameters, "session");
    const json_t *pid_array = json_object_get(call->parameters, "pids");
    SCOPED(selection_done) Selection given = {0};
    SCOPED(map_done) Map pids = {0};
    int r = selection_from_json(json_object_get(call->parameters, "select"), &given, error);
    if (r == 0)
        r = read_pids(pid_array, &pids, error);
    if (r < 0)
        return r;

    Selection selection = {.since = given.since,
                           .until = given.until,
                           .cgroups = given.cgroups,
                           .commands = given.commands,
                           .has_by = true,
                           .by = SCOPE_PROCESS};
    SessionNeed need = {.among = AMONG_ALL, .selection = &selection, .announce = true};
    SCOPED(session_record_done) SessionRecord session = {0};
    SCOPED(strings_done) Strings choice = {0};
    r = call_find_session(call, name, need, &session, &choice, error);
    if (r < 0)
        return r;
    SCOPED(note_list_done) NoteList notes = {0};
    note_add_each(&notes, NOTE_SESSION, &choice);
    return answer(call, &session, &selection, pid_array ? &pids : NULL, &notes, error);
}

static const Method list_processes_method = {
    .name = "io.pmud.ListProcesses", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_list_processes};
REGISTER_METHOD(list_processes_method);
