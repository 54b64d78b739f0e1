/* io.pmud.CpusUsed. */
#include "api/session_choice.h"
#include "lib/map.h"
#include "model/cgroup_pattern.h"
#include "query/history.h"

typedef struct {
    CpuSet cpus;
    char path[];
} CgroupCpus;

typedef struct {
    Call *call;
    const char *session;
    const Selection *selection;
    int64_t time_ns; /* The end of the step that is open. */
    uint64_t frames;
    Map usages; /* By path. */
} CpusUsedScan;

static int send_step(CpusUsedScan *cpus_scan, bool continues)
{
    json_t *lists = json_object();
    MAP_FOREACH (entry, &cpus_scan->usages) {
        SCOPED(free) CgroupCpus *usage = entry->value;
        SCOPED(free) char *list = cpuset_format(&usage->cpus);
        json_object_set_new(lists, usage->path, json_string(list));
    }
    map_done(&cpus_scan->usages);
    SCOPED(json_decref)
    json_t *reply = json_pack("{ss sI so}", "session", cpus_scan->session, "time_ns", (json_int_t)cpus_scan->time_ns,
                              "cpus", lists);
    SCOPED(free) char *text = json_dumps(reply, JSON_COMPACT);
    return text ? call_reply_text(cpus_scan->call, text, strlen(text), continues) : -ENOMEM;
}

static void cpus_used_scan_done(CpusUsedScan *cpus_scan)
{
    MAP_FOREACH (entry, &cpus_scan->usages)
        free(entry->value);
    map_done(&cpus_scan->usages);
}

DEFINE_SCOPED_VALUE(CpusUsedScan, cpus_used_scan_done)

static bool wants_target(void *context, const Target *target)
{
    const Strings *patterns = &((const CpusUsedScan *)context)->selection->cgroups;
    bool matches = patterns->count == 0;
    ARRAY_FOREACH (pattern, *patterns)
        matches = matches || cgroup_matches(*pattern, target->name, target->label, &target->aliases);
    return matches && target->kind == TARGET_CGROUP;
}

static bool wants_column(void *context, const Column *column)
{
    (void)context, (void)column;
    return false;
}

static CgroupCpus *find_or_add_usage(CpusUsedScan *cpus_scan, const char *path)
{
    CgroupCpus *usage = map_get_named(&cpus_scan->usages, path);
    if (usage)
        return usage;
    usage = xcalloc(1, sizeof(*usage) + strlen(path) + 1);
    map_put_named(&cpus_scan->usages, strcpy(usage->path, path), usage);
    return usage;
}

static int visit(void *context, const Frame *frame)
{
    CpusUsedScan *cpus_scan = context;
    if (++cpus_scan->frames % FRAMES_BETWEEN_CHECKS == 0 && call_abandoned(cpus_scan->call))
        return -EPIPE;
    int64_t step_ns = cpus_scan->selection->step_ns;
    int64_t time_ns = step_ns == STEP_EACH_FRAME || step_ns == STEP_ALL
                          ? frame->wall_ns
                          : (frame_midpoint(frame) / step_ns + 1) * step_ns;
    bool step_ends = step_ns != STEP_ALL && time_ns != cpus_scan->time_ns && cpus_scan->usages.count > 0;
    int r = step_ends ? send_step(cpus_scan, /* continues */ true) : 0;
    cpus_scan->time_ns = time_ns;

    /* Samples and the roster are both in the order of the targets' ids. */
    Target *const *target = frame->roster->targets, *const *end = target + frame->roster->count;
    ARRAY_FOREACH (sample, frame->samples) {
        while (target < end && (*target)->id < sample->target)
            target++;
        if (sample->column >= COLUMN_CPUS_USED && target < end && (*target)->id == sample->target &&
            wants_target(cpus_scan, *target))
            find_or_add_usage(cpus_scan, (*target)->name)->cpus.words[sample->column - COLUMN_CPUS_USED] |=
                sample->value;
    }
    return r;
}

static int find_session(Call *call, const char *name, Selection selection, SessionRecord *ret, Error *error)
{
    selection.has_by = true;
    selection.by = SCOPE_CGROUP;
    return call_find_session(call, name, (SessionNeed){.among = AMONG_ALL, .selection = &selection}, ret,
                             /* notes */ NULL, error);
}

static int run_cpus_used(Call *call, Error *error)
{
    const char *name = NULL;
    json_t *select = NULL;
    SCOPED(selection_done) Selection selection = {0};
    SCOPED(session_record_done) SessionRecord session = {0};
    int r = json_read(call->parameters, error, "{s?s s?o !}", "session", &name, "select", &select)
                ?: selection_from_json(select, &selection, error)
                ?: find_session(call, name, selection, &session, error);
    if (r < 0)
        return r;
    if (!call->more && selection.step_ns != STEP_ALL)
        return error_set(error, ERROR_USAGE, "this method replies for each step; call it with 'more', or step 'all'");

    SCOPED(note_list_done) NoteList notes = {0};
    History history = {.store = call->daemon->store, .session = session.id};
    r = history_begin(&history, &selection, &notes, error);
    if (r < 0)
        return r;
    SCOPED(cpus_used_scan_done)
    CpusUsedScan cpus_scan = {.call = call, .session = session.name, .selection = &selection};
    Scan scan = {.session = session.id,
                 .since_ns = history.range.since_ns,
                 .until_ns = history.range.until_ns,
                 .rollups = step_takes_rollups(selection.step_ns),
                 .wants_target = wants_target,
                 .wants_column = wants_column,
                 .visit = visit,
                 .context = &cpus_scan};
    error_write(error, -EPIPE, "the caller has gone"); /* Unless the store knows better. */
    return store_scan(history.store, &scan, error) ?: send_step(&cpus_scan, /* continues */ false);
}

static const Method cpus_used_method = {
    .name = "io.pmud.CpusUsed", .needs_store = true, .effort = EFFORT_ANSWER, .run = run_cpus_used};
REGISTER_METHOD(cpus_used_method);
