#include "client/blame/kills.h"

#include "client/display/column_facts.h"
#include "client/select.h"

#define MAX_ENTRIES 10000

int kills_load_entries(const TimelineRequest *request, BlamedKills *kills, Error *error)
{
    const char *session = json_get_string(json_object_get(request->shown, "session"), "name");
    json_t *parameters =
        json_pack("{ss sI sI s[s] si}", "session", session, "since_ns", (json_int_t)request->since_ns, "until_ns",
                  (json_int_t)request->until_ns + 1, "kinds", "oom_kill", "latest", MAX_ENTRIES);
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(request->client, "Timeline", parameters, &reply, error);
    const json_t *entries = json_object_get(reply, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *details = json_object_get(entry, "details");
        ARRAY_PUSH(*kills, (BlamedKill){.time_ns = json_get_integer(entry, "time_ns"),
                                        .cgroup = xstrdup(json_get_string(details, "cgroup")),
                                        .command = xstrdup(json_get_string(details, "command")),
                                        .pid = (int)json_get_integer(details, "pid"),
                                        .count = 1});
    }
    return r;
}

size_t kill_step(const Timeline *timeline, const BlamedKill *kill)
{
    return MIN(timeline_step_at(timeline, kill->time_ns), timeline->steps.count - 1);
}

/* An entry and the counts of a cgroup and of the machine may each have a kill in a different step. */
static bool has_kill_near(const Timeline *timeline, const BlamedKills *kills, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = kill_step(timeline, &kills->items[i]);
        if (other + 1 >= step && other <= step + 1)
            return true;
    }
    return false;
}

typedef struct {
    const Timeline *timeline;
    BlamedKills *kills;
    size_t known; /* How many came from better sources. */
} KillCounter;

static void add_counted(const KillCounter *counter, const char *cgroup, size_t step, double count)
{
    if (!(count >= 0.5 && count < UINT32_MAX) || has_kill_near(counter->timeline, counter->kills, counter->known, step))
        return;
    ARRAY_PUSH(*counter->kills,
               (BlamedKill){.time_ns = timeline_until_ns(counter->timeline, (StepSpan){step, step + 1}),
                            .cgroup = xstrdup(cgroup),
                            .count = llround(count)});
}

static int take_machine_counts(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    const KillCounter *counter = context;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        size_t step = timeline_step_at(counter->timeline, record->time_ns);
        if (batch->column_count > 0 && value_has_number(record->values) && step < counter->timeline->steps.count)
            add_counted(counter, NULL, step, record->values->real);
    }
    return 0;
}

int kills_add_counted(const Timeline *timeline, BlamedKills *kills, Error *error)
{
    const TimelineRequest *request = timeline->request;
    const char *column = column_with(TRAIT_OOM_KILLS);
    if (!(request->signals & SIGNAL_BIT(SIGNAL_OOM_KILLS)) || !layouts_have(timeline->layouts, "columns", column))
        return 0;
    KillCounter counter = {timeline, kills, kills->count};
    ARRAY_FOREACH (workload, timeline->workloads) {
        const float *rates = (*workload)->series[SIGNAL_OOM_KILLS];
        for (size_t i = timeline->first_in_window; rates && i < timeline->steps.count; i++)
            add_counted(&counter, (*workload)->path, i, rates[i] * timeline->steps.seconds[i]);
    }
    counter.known = kills->count;
    SCOPED(json_decref) json_t *select = timeline_select(timeline, request->since_ns, request->until_ns);
    json_object_set_new(select, "events", json_pack("[s]", column));
    select_set_scope(select, SCOPE_SYSTEM);
    return timeline_query(timeline, select, take_machine_counts, &counter, error);
}

void kills_done(BlamedKills *kills)
{
    ARRAY_FOREACH (kill, *kills) {
        free(kill->cgroup);
        free(kill->command);
    }
    free(kills->items);
    *kills = (BlamedKills){0};
}
