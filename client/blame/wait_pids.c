/* The account names commands. Its few processes are named only if nothing else of that name, and nothing in their
 * cgroup's row "(other)", ran for long enough to be more than a small part of the wait. */
#include "client/blame/wait_pids.h"

#include <math.h>

#include "client/display/column_facts.h"
#include "client/select.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_LOOKUPS 16
#define MAX_CULPRITS_EACH 2
#define MIN_CULPRIT_SHARE 0.1
/* Processes have no rollups, so reading them takes time in proportion to the range. This is for all lookups together.
 */
#define MAX_SECONDS_READ 7200
#define MAX_PROCESSES 256
#define MAX_SHARE_OF_OTHERS 0.1
#define MAX_PIDS 3

typedef struct {
    char *prefix, *others_target;
    int processes; /* Of that name, and with more than a small part of the time of the first. */
    long pids[MAX_PIDS];
    double first_seconds, other_seconds;
} PidSearch;

static int take_processes(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    PidSearch *search = context;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        const char *pid = text_after(record->target, search->prefix);
        bool is_match = pid && *pid && !pid[strspn(pid, "0123456789")];
        if (batch->column_count == 0 || !value_has_number(record->values))
            continue;
        double seconds = record->values->real / NS_PER_S;
        if (is_match && search->processes == 0)
            search->first_seconds = seconds;
        bool is_large = is_match && seconds >= MAX_SHARE_OF_OTHERS * search->first_seconds;
        if (is_large && search->processes < MAX_PIDS)
            search->pids[search->processes] = strtol(pid, NULL, 10);
        else if (is_match || text_equal(record->target, search->others_target))
            search->other_seconds += seconds;
        search->processes += is_large;
    }
    return 0;
}

static json_t *list_pids(const PidSearch *search)
{
    json_t *pids = json_array();
    for (int i = 0; i < search->processes; i++)
        json_array_append_new(pids, json_integer(search->pids[i]));
    return pids;
}

static int add_pid(const BlameRequest *request, const WaitEpisode *episode, const WaitCulprit *culprit, Error *error)
{
    SCOPED(free) char *since = select_time_text(episode->since_ns);
    SCOPED(free) char *until = select_time_text(episode->until_ns);
    SCOPED(free) char *prefix = xasprintf("%s:%s:", culprit->path, culprit->commands.items[0]);
    SCOPED(free) char *others = xasprintf("%s:" OTHER_TARGET, culprit->path);
    const char *time = column_with(TRAITS_OWN_TIME);
    SCOPED(json_decref)
    json_t *select = json_pack("{ss ss ss s[s] s[s] ss si}", "since", since, "until", until, "step", "all", "cgroups",
                               culprit->path, "events", time, "sort", time, "top", MAX_PROCESSES);
    select_set_scope(select, SCOPE_PROCESS);
    PidSearch search = {.prefix = prefix, .others_target = others};
    SCOPED(note_list_done) NoteList notes = {0};
    int r = rows_query_noting(request->client, request->session, select, &notes, take_processes, &search, error);
    /* The session may not have had that cgroup's processes, or not for all of that time. */
    if (r == ERROR_USAGE || r == ERROR_UNKNOWN_NAME || r == ERROR_UNMEASURABLE || (r == 0 && notes.count > 0))
        return 0;
    double held = json_number_value(json_object_get(culprit->largest, "seconds"));
    bool has_all =
        search.processes <= MAX_PIDS && search.other_seconds <= MAX_SHARE_OF_OTHERS * fmin(search.first_seconds, held);
    if (has_all && search.processes == 1)
        json_object_set_new(culprit->largest, "pid", json_integer(search.pids[0]));
    else if (has_all && search.processes > 1)
        json_object_set_new(culprit->largest, "pids", list_pids(&search));
    else if (search.processes > 1)
        json_object_set_new(culprit->largest, "processes", json_integer(search.processes));
    return r;
}

int wait_episodes_add_pids(const BlameRequest *request, const WaitEpisodes *episodes, Error *error)
{
    size_t lookups = 0;
    double seconds_left = MAX_SECONDS_READ;
    ARRAY_FOREACH (episode, *episodes) {
        for (size_t i = 0; i < MIN(episode->culprits.count, MAX_CULPRITS_EACH); i++) {
            const WaitCulprit *culprit = &episode->culprits.items[i];
            if (!culprit->path || culprit->below || culprit->commands.count == 0 || episode->is_culprit ||
                culprit->seconds < MIN_CULPRIT_SHARE * episode->waited)
                continue;
            double seconds = ((double)episode->until_ns - (double)episode->since_ns) / NS_PER_S;
            if (lookups == MAX_LOOKUPS || seconds > seconds_left)
                continue;
            lookups++;
            seconds_left -= seconds;
            int r = add_pid(request, episode, culprit, error);
            if (r < 0)
                return r;
        }
    }
    return 0;
}
