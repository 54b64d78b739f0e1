/* A workload has an array of all steps for each signal, which is too much for each of a million cgroups that lived for
 * seconds. So a cgroup starts out brief, with a list of just its own steps, and gets its arrays once it has lasted for
 * LASTING_STEPS. The number of those follows how many cgroups exist at once.
 *
 * When more than MAX_BRIEF brief cgroups have ended, the loader begins to fold them. After each step it keeps the best
 * for each role in brief.h, with their ancestors, and adds every other one to a workload "(other)" below its parent.
 * So the parent is still judged without its children, and its group (groups.h) has them all.
 *
 * A first load does not know the victims. If it had no room for all possible suspects, a second load ranks them by
 * their use in the victims' episodes and on their CPUs. A folded path may also come back, as a timer's service does. A
 * Bloom filter notices that, and the second load keeps such a path from its first step. */
#include "client/blame/loader.h"

#include <math.h>

#include "client/blame/brief.h"
#include "client/select.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/name_hash.h"
#include "lib/text.h"
#include "proto/interface.h"

#define MAX_KEPT_FOR_ROLE 500
#define MAX_BRIEF ((size_t)ROLE_COUNT * MAX_KEPT_FOR_ROLE)

typedef struct LoadedCgroup LoadedCgroup;

struct LoadedCgroup {
    Workload *workload;  /* It has no arrays while it is brief. */
    StepAmountList life; /* Empty once it is lasting. */
    LoadedCgroup *other; /* The sum of its folded children, or NULL. */
    CpuSet *cpus;        /* Those that it used in episodes, or NULL. */
    bool returned;       /* An earlier life of its path was folded. */
    bool scored;         /* `scores` is up to date. */
    bool kept;           /* In the present round of folding. */
    RoleScore scores[ROLE_COUNT];
};

typedef ARRAY(LoadedCgroup *) LoadedCgroups;

typedef struct {
    Timeline *timeline;
    const LoadPriorities *priorities;
    SignalInputs inputs;
    SignalColumns columns;
    Map by_path;
    LoadedCgroups brief;  /* It may hold some that have since become lasting. */
    LoadedCgroup outside; /* Stands for the parent of those that have no counted one. */
    Map wanted_whole;     /* The paths that are pinned, or in LoadPriorities.recurring. */
    BloomFilter folded_paths;
    Client *cpus_client; /* A second connection, for calls while the rows stream. NULL until it is needed. */
} Loader;

static bool is_lasting(const LoadedCgroup *cgroup)
{
    return cgroup->workload->present != NULL;
}

static LoadedCgroup *loaded_cgroup_new(char *path)
{
    LoadedCgroup *cgroup = xcalloc(1, sizeof(*cgroup));
    cgroup->workload = xcalloc(1, sizeof(Workload));
    cgroup->workload->path = path;
    return cgroup;
}

static void loaded_cgroup_free(LoadedCgroup *cgroup)
{
    if (!cgroup)
        return;
    loaded_cgroup_free(cgroup->other);
    workload_free(cgroup->workload);
    free(cgroup->life.items);
    free(cgroup->cpus);
    free(cgroup);
}

static void loader_done(Loader *loader)
{
    MAP_FOREACH (entry, &loader->by_path)
        loaded_cgroup_free(entry->value);
    loaded_cgroup_free(loader->outside.other);
    map_done(&loader->by_path);
    map_done(&loader->wanted_whole);
    bloom_filter_done(&loader->folded_paths);
    client_free(loader->cpus_client);
    free(loader->brief.items);
    free(loader->inputs.items);
    free(loader->columns.items);
}

DEFINE_SCOPED_VALUE(Loader, loader_done)

static void add_to_series(const Timeline *timeline, Workload *workload, const StepAmounts *entry)
{
    workload->present[entry->step] = true;
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        if (isnan(entry->amounts[signal]))
            continue;
        if (!workload->series[signal])
            workload->series[signal] = timeline_new_series(timeline);
        amount_add(&workload->series[signal][entry->step], entry->amounts[signal]);
    }
}

static void make_lasting(const Timeline *timeline, LoadedCgroup *cgroup)
{
    if (is_lasting(cgroup))
        return;
    cgroup->workload->present = xcalloc(timeline->max_steps, sizeof(bool));
    ARRAY_FOREACH (entry, cgroup->life)
        add_to_series(timeline, cgroup->workload, entry);
    free(cgroup->life.items);
    cgroup->life = (StepAmountList){0};
}

static LoadedCgroup *find_parent(const Loader *loader, const LoadedCgroup *cgroup)
{
    return ancestor_find(&loader->by_path, cgroup->workload->path);
}

static void add_step(const Timeline *timeline, LoadedCgroup *cgroup, const StepAmounts *added)
{
    if (is_lasting(cgroup)) {
        add_to_series(timeline, cgroup->workload, added);
        return;
    }
    cgroup->scored = false;
    ARRAY_FOREACH (entry, cgroup->life) {
        if (entry->step != added->step)
            continue;
        for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
            amount_add(&entry->amounts[signal], added->amounts[signal]);
        return;
    }
    ARRAY_PUSH(cgroup->life, *added);
    if (cgroup->life.count == LASTING_STEPS)
        make_lasting(timeline, cgroup);
}

/* Folding. */

static void update_scores(const Loader *loader, LoadedCgroup *cgroup)
{
    if (cgroup->scored)
        return;
    const Timeline *timeline = loader->timeline;
    RoleScore *scores = cgroup->scores;
    if (timeline_is_wanted(timeline, cgroup->workload->path))
        scores[ROLE_VICTIM] = brief_score_as_victim(&timeline->steps, &cgroup->life, timeline->request->since_ns);
    scores[ROLE_SUSPECT] = brief_score_as_suspect(&timeline->steps, &cgroup->life, cgroup->workload->path, cgroup->cpus,
                                                  &loader->priorities->episodes);
    scores[ROLE_RECURRING] = (RoleScore){.score = cgroup->returned ? (double)cgroup->life.count : 0};
    if (map_get_named(&loader->wanted_whole, cgroup->workload->path))
        scores[ROLE_RECURRING].score = INFINITY;
    cgroup->scored = true;
}

static int compare_scores(const void *left, const void *right, void *context)
{
    const LoadedCgroup *a = *(LoadedCgroup *const *)left, *b = *(LoadedCgroup *const *)right;
    BriefRole role = *(const BriefRole *)context;
    if (a->scores[role].score != b->scores[role].score)
        return a->scores[role].score > b->scores[role].score ? -1 : 1;
    return strcmp(a->workload->path, b->workload->path);
}

static void keep_with_ancestors(const Loader *loader, LoadedCgroup *cgroup)
{
    for (; cgroup && !cgroup->kept && !is_lasting(cgroup); cgroup = find_parent(loader, cgroup))
        cgroup->kept = true;
}

static void keep_best(const Loader *loader, const LoadedCgroups *ended, BriefRole role)
{
    LoadedCgroups ranked = {0};
    ARRAY_FOREACH (cgroup, *ended)
        if ((*cgroup)->scores[role].score > 0)
            ARRAY_PUSH(ranked, *cgroup);
    if (ranked.count > MAX_KEPT_FOR_ROLE)
        qsort_r(ranked.items, ranked.count, sizeof(LoadedCgroup *), compare_scores, &role);
    for (size_t i = 0; i < MIN(ranked.count, MAX_KEPT_FOR_ROLE); i++)
        keep_with_ancestors(loader, ranked.items[i]);
    free(ranked.items);
}

static void add_to_other(const Timeline *timeline, LoadedCgroup *parent, const LoadedCgroup *child)
{
    if (!parent->other)
        parent->other = loaded_cgroup_new(parent->workload ? xasprintf("%s/" OTHER_TARGET, parent->workload->path)
                                                           : xstrdup(OTHER_TARGET));
    Workload *sum = parent->other->workload;
    if (!child->returned || sum->folded == 0)
        sum->folded++;
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
        sum->qualities[signal] = MAX(sum->qualities[signal], child->workload->qualities[signal]);
    ARRAY_FOREACH (entry, child->life) {
        StepAmounts summable = *entry;
        summable.amounts[SIGNAL_THROTTLED] = NAN;
        summable.amounts[SIGNAL_OWN_QUOTA] = NAN;
        add_step(timeline, parent->other, &summable);
    }
}

static void fold(Loader *loader, const LoadedCgroup *cgroup)
{
    Folding *folding = &loader->timeline->folding;
    folding->cgroups += !cgroup->returned;
    folding->possible_victims += cgroup->scores[ROLE_VICTIM].possible;
    folding->possible_suspects += cgroup->scores[ROLE_SUSPECT].possible;
    bloom_filter_add(&loader->folded_paths, name_hash(cgroup->workload->path));

    /* A parent that is folded too includes its children already. */
    LoadedCgroup *parent = find_parent(loader, cgroup);
    if (!parent)
        add_to_other(loader->timeline, &loader->outside, cgroup);
    else if (parent->kept || is_lasting(parent))
        add_to_other(loader->timeline, parent, cgroup);
}

/* Brief cgroups whose last step is before `first_open_step` have ended. */
static void fold_ended(Loader *loader, size_t first_open_step)
{
    LoadedCgroups ended = {0};
    size_t count = 0;
    ARRAY_FOREACH (entry, loader->brief) {
        LoadedCgroup *cgroup = *entry;
        if (is_lasting(cgroup))
            continue;
        cgroup->kept = cgroup->life.items[cgroup->life.count - 1].step >= first_open_step;
        if (cgroup->kept)
            loader->brief.items[count++] = cgroup;
        else
            ARRAY_PUSH(ended, cgroup);
    }
    loader->brief.count = count;

    /* Once it has begun it goes on, as "(other)" would otherwise seem to rise and fall. */
    bool folds = loader->timeline->folding.cgroups > 0 || ended.count > MAX_BRIEF;
    if (folds) {
        ARRAY_FOREACH (cgroup, ended)
            update_scores(loader, *cgroup);
        for (BriefRole role = 0; role < ROLE_COUNT; role++)
            keep_best(loader, &ended, role);
        ARRAY_FOREACH (cgroup, ended)
            if (!(*cgroup)->kept)
                fold(loader, *cgroup);
    }
    ARRAY_FOREACH (cgroup, ended) {
        if (!folds || (*cgroup)->kept) {
            ARRAY_PUSH(loader->brief, *cgroup);
            continue;
        }
        map_remove_named(&loader->by_path, (*cgroup)->workload->path);
        loaded_cgroup_free(*cgroup);
    }
    free(ended.items);
}

/* Reading. */

static bool episodes_need_cpus(const VictimSpans *episodes, int64_t step_end_ns)
{
    ARRAY_FOREACH (episode, *episodes)
        if (step_end_ns >= episode->first_end_ns && step_end_ns <= episode->until_ns &&
            cpuset_next(&episode->cpus, 0) >= 0)
            return true;
    return false;
}

static int take_cpus(void *context, json_t *reply, Error *error)
{
    const Loader *loader = context;
    const char *path;
    json_t *list;
    json_object_foreach (json_object_get(reply, "cpus"), path, list) {
        LoadedCgroup *cgroup = map_get_named(&loader->by_path, path);
        if (!cgroup || is_lasting(cgroup))
            continue;
        CpuSet cpus;
        int r = cpuset_parse(json_string_value(list), &cpus, NULL);
        if (r < 0)
            return interface_malformed(error, "a cgroup has no list of CPUs");
        if (!cgroup->cpus)
            cgroup->cpus = xcalloc(1, sizeof(CpuSet));
        cpuset_unite(cgroup->cpus, &cpus);
        cgroup->scored = false;
    }
    return 0;
}

static int read_cpus_of_last_step(Loader *loader, Error *error)
{
    const Timeline *timeline = loader->timeline;
    size_t step = timeline->steps.count - 1;
    int64_t end_ns = timeline->steps.end_ns[step];
    if (!episodes_need_cpus(&loader->priorities->episodes, end_ns))
        return 0;
    if (!loader->cpus_client)
        loader->cpus_client = client_new(client_socket(timeline->request->client), /* db */ NULL, PRIVATE_NEVER);
    /* Where only rollups are left, a step is longer than was asked for. */
    int64_t length_ns = MAX(timeline->step_ns, llround(timeline->steps.seconds[step] * NS_PER_S));
    SCOPED(free) char *since = select_time_text(end_ns - length_ns), *until = select_time_text(end_ns);
    json_t *parameters = json_pack("{ss s{ss ss ss}}", "session", timeline->session, "select", "since", since, "until",
                                   until, "step", "all");
    return client_stream(loader->cpus_client, "CpusUsed", parameters, take_cpus, loader, error);
}

/* After the last step, those that are still there count as ended too. */
static int end_step(Loader *loader, bool is_last, Error *error)
{
    size_t count = loader->timeline->steps.count;
    if (count == 0)
        return 0;
    int r = read_cpus_of_last_step(loader, error);
    if (r < 0)
        return r;
    fold_ended(loader, is_last ? count : count - 1);
    return 0;
}

static LoadedCgroup *find_or_add_cgroup(Loader *loader, const Record *record)
{
    LoadedCgroup *cgroup = map_get_named(&loader->by_path, record->target);
    if (!cgroup) {
        cgroup = loaded_cgroup_new(xstrdup(record->target));
        cgroup->returned = bloom_filter_may_have(&loader->folded_paths, name_hash(record->target));
        map_put_named(&loader->by_path, cgroup->workload->path, cgroup);
        ARRAY_PUSH(loader->brief, cgroup);
    }
    Workload *workload = cgroup->workload;
    if (record->label && !text_equal(record->label, workload->label)) {
        free(workload->label);
        workload->label = xstrdup(record->label);
    }
    return cgroup;
}

/* Begins a step if the record is the first of one. */
static int follow_step(Loader *loader, const Record *record, Error *error)
{
    Steps *steps = &loader->timeline->steps;
    bool is_later = steps->count == 0 || record->time_ns > steps->end_ns[steps->count - 1];
    if (!is_later || steps->count == loader->timeline->max_steps)
        return 0;
    int r = end_step(loader, /* is_last */ false, error);
    steps->end_ns[steps->count++] = record->time_ns;
    return r;
}

static void take_record(Loader *loader, const Record *record)
{
    Timeline *timeline = loader->timeline;
    size_t step = timeline->steps.count - 1;
    /* Time that is repeated after the clock was set back is left out. */
    if (record->time_ns != timeline->steps.end_ns[step])
        return;
    timeline->steps.seconds[step] = fmax(timeline->steps.seconds[step], (double)record->length_ns / NS_PER_S);

    LoadedCgroup *cgroup = find_or_add_cgroup(loader, record);
    double amounts[SIGNAL_COUNT];
    signal_inputs_apply(&loader->inputs, &loader->columns, record, amounts, cgroup->workload->qualities);

    bool root = path_is_root(record->target);
    bool pinned_root = root && strings_contain(timeline->request->pinned, record->target);
    StepAmounts entry = {.step = step};
    for (Signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        /* The root's other values are the whole machine's, and in older recordings its clock counts idle time. */
        bool applies = !root || signal == SIGNAL_OWN_CPU_TIME || (pinned_root && signal == SIGNAL_CPU_STALL);
        entry.amounts[signal] = applies ? (float)amounts[signal] : NAN;
        timeline->has[signal] |= !isnan(entry.amounts[signal]);
    }

    bool was_lasting = is_lasting(cgroup);
    add_step(timeline, cgroup, &entry);
    if (!was_lasting && (root || is_lasting(cgroup)))
        for (LoadedCgroup *above = cgroup; above; above = find_parent(loader, above))
            make_lasting(timeline, above);
}

static int take_batch(void *context, const RecordBatch *batch, Error *error)
{
    Loader *loader = context;
    signal_columns_find(&loader->columns, &loader->inputs, batch);
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        int r = follow_step(loader, record, error);
        if (r < 0)
            return r;
        take_record(loader, record);
    }
    return 0;
}

/* The timeline takes the workload over. Returns NULL for NULL. */
static Workload *hand_over(Timeline *timeline, LoadedCgroup *cgroup)
{
    if (!cgroup)
        return NULL;
    make_lasting(timeline, cgroup);
    Workload *workload = STEAL(cgroup->workload);
    workload->lacks_earlier_life = cgroup->returned;
    workload->other = hand_over(timeline, cgroup->other);
    ARRAY_PUSH(timeline->workloads, workload);
    return workload;
}

int loader_run(Timeline *timeline, const LoadPriorities *priorities, Error *error)
{
    assert(timeline->step_ns > 0 && timeline->workloads.count == 0);
    const TimelineRequest *request = timeline->request;
    SCOPED(json_decref) json_t *select = timeline_select(timeline, timeline->first_ns, request->until_ns);
    SCOPED(loader_done) Loader loader = {.timeline = timeline, .priorities = priorities};
    loader.inputs = signal_inputs_choose(timeline->layouts, request->signals, SCOPE_CGROUP, select);
    ARRAY_FOREACH (path, priorities->recurring)
        map_put_named(&loader.wanted_whole, *path, *path);
    ARRAY_FOREACH (path, *request->pinned)
        map_put_named(&loader.wanted_whole, *path, *path);
    int r = rows_query_noting(request->client, timeline->session, select, request->notes, take_batch, &loader, error);
    if (r == 0)
        r = end_step(&loader, /* is_last */ true, error);
    if (r < 0)
        return r;

    MAP_FOREACH (entry, &loader.by_path) {
        Workload *workload = hand_over(timeline, entry->value);
        map_put_named(&timeline->by_path, workload->path, workload);
    }
    timeline->other = hand_over(timeline, loader.outside.other);
    return 0;
}
