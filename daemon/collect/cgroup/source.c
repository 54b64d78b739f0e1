#include "collect/cgroup/source.h"

#include "collect/cgroup/backend.h"
#include "collect/cgroup/files.h"
#include "collect/cgroup/selection.h"
#include "collect/cgroup/waits.h"
#include "collect/counters.h"
#include "collect/descriptors.h"
#include "collect/task/reporter.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"

/* The values that a backend puts in a cgroup's usage, beside the events. */
static const struct {
    ValueId value;
    size_t offset;
} usage_values[] = {
    {VALUE_CPU_OWN, offsetof(CgroupUsage, own)},
    {VALUE_PROCESS_EXECS, offsetof(CgroupUsage, execs)},
    {VALUE_PROCESS_FORKS, offsetof(CgroupUsage, forks)},
    {VALUE_OOM_KILLS, offsetof(CgroupUsage, oom_kills)},
};

typedef struct {
    Source source;
    SourceContext *context;
    CountedSet set;
    CgroupBackend *backend;
    CgroupSelection *selection;
    FileReader *files;
    Busiest *busiest; /* NULL without --top-cgroups. */
    ColumnSet event_columns;
    bool counts_events;
    int usage_columns[LENGTH_OF(usage_values)]; /* Each may be -1. */
    TaskReporter *tasks;                        /* NULL without --processes. */
    WaitReporter *waits;                        /* NULL unless the hook measures them. */
    WaitRows wait_rows;
    CgroupChanges changes; /* Those that are yet to be applied. */
    CountedList gone;      /* Each stays for one last frame. */
    CountedList with_new_files;
} CgroupSource;

static void set_names(Target *target, CgroupNames *names)
{
    cgroup_names_merge_former(names);
    free(target->label);
    target->label = STEAL(names->label);
    strings_done(&target->aliases);
    target->aliases = EXCHANGE(names->aliases, (Strings){0});
}

static void add_target(CgroupSource *source, CountedCgroup *cgroup, Target *target)
{
    target->key = cgroup->id;
    target->parent = cgroup->node->parent ? cgroup->node->parent->id : 0;
    target->intermittent = !cgroup->selected;
    target->columns = source->event_columns;
    for (size_t i = 0; i < LENGTH_OF(usage_values); i++)
        if (source->usage_columns[i] >= 0)
            columns_add(&target->columns, source->usage_columns[i]);
    if (source->waits)
        wait_reporter_declare_columns(source->waits, target);
    file_reader_declare_columns(source->files, cgroup, &target->columns);
    cgroup->target = builder_add_target(source->context->builder, target);
}

/* A target's columns are fixed, so other columns need a new one. It has the same name, and so is the same series. */
static void renew_target(CgroupSource *source, CountedCgroup *cgroup)
{
    Target *target = target_copy(builder_target(source->context->builder, cgroup->target));
    builder_end_target(source->context->builder, cgroup->target);
    add_target(source, cgroup, target);
}

static void mark_gone(CgroupSource *source, CountedCgroup *cgroup)
{
    if (cgroup->gone_ns)
        return;
    cgroup->gone_ns = cgroup->node->gone_ns;
    ARRAY_PUSH(source->gone, cgroup);
    if (source->backend->finish)
        source->backend->finish(source->backend, cgroup);
}

/* On failure the cgroup is a target all the same, with unknown counts. */
static int start_counting(CgroupSource *source, Cgroup *node, bool selected, CgroupNames *names, Error *error)
{
    CountedCgroup *cgroup = counted_set_add(&source->set, node);
    cgroup->selected = selected;
    int r = source->backend->add ? source->backend->add(source->backend, cgroup, error) : 0;
    if (r == -ENOENT) {
        counted_set_remove(&source->set, cgroup);
        return 0;
    }
    if (node->gone_ns)
        mark_gone(source, cgroup);
    file_reader_watch(source->files, cgroup);
    Target *target = target_new(TARGET_CGROUP, cgroup->path);
    set_names(target, names);
    add_target(source, cgroup, target);
    return r;
}

static void stop_counting(CgroupSource *source, CountedCgroup *cgroup)
{
    if (source->backend->remove)
        source->backend->remove(source->backend, cgroup);
    file_reader_unwatch(source->files, cgroup);
    if (cgroup->gone_ns)
        builder_end_target(source->context->builder, cgroup->target);
    else
        builder_drop_target(source->context->builder, cgroup->target);
    counted_set_remove(&source->set, cgroup);
}

static void note_failure(CgroupSource *source, const Error *error)
{
    if (error->code == ERROR_LIMIT || error->code == -EMFILE)
        strings_add_unique(source->context->notes, "some new cgroups have unknown counts, since pmud is out of file "
                                                   "descriptors; raise its limit (LimitNOFILE=, ulimit -n)");
    else
        strings_add_unique(source->context->notes, "some new cgroups have unknown counts: %s", error->message);
}

/* For a cgroup that is new, has a new name, or has joined or left the busiest. */
static void reconsider(CgroupSource *source, Cgroup *node)
{
    SCOPED(cgroup_names_done) CgroupNames names = subscription_names(source->backend->subscription, node);
    bool selected = cgroup_selection_has(source->selection, node->path, &names);
    bool wanted = selected || busiest_has(source->busiest, node);
    CountedCgroup *cgroup = map_get(&source->set.by_id, node->id);
    if (!cgroup) {
        bool had_last_frame = node->gone_ns && node->gone_ns <= source->set.interval_began_ns;
        Error error;
        if (wanted && !had_last_frame && start_counting(source, node, selected, &names, &error) < 0)
            note_failure(source, &error);
        return;
    }
    cgroup->selected |= selected;
    const Target *present = builder_target(source->context->builder, cgroup->target);
    if (!wanted && !cgroup->selected && !cgroup->gone_ns) {
        stop_counting(source, cgroup);
        return;
    }
    cgroup_names_merge_former(&names);
    if (!cgroup_names_equal(&(CgroupNames){.label = present->label, .aliases = present->aliases}, &names)) {
        Target *target = target_copy(present);
        set_names(target, &names);
        builder_replace_target(source->context->builder, target);
    }
}

static void apply_change(CgroupSource *source, const CgroupChange *change)
{
    CountedCgroup *cgroup = map_get(&source->set.by_id, change->cgroup->id);
    /* Only a file system other than cgroupfs gives a number to a second directory. */
    if (cgroup && cgroup->node != change->cgroup) {
        if (change->kind != CGROUP_ADDED)
            return;
        ARRAY_REMOVE(source->gone, cgroup);
        stop_counting(source, STEAL(cgroup));
    }
    if (change->kind == CGROUP_ADDED && source->busiest)
        busiest_add_cgroup(source->busiest, change->cgroup);
    if (change->kind != CGROUP_REMOVED)
        reconsider(source, change->cgroup);
    else if (cgroup)
        mark_gone(source, cgroup);
}

static void apply_changes(CgroupSource *source, int64_t deadline_ns)
{
    CgroupChanges *changes = &source->changes;
    subscription_take_changes(source->backend->subscription, deadline_ns, changes);
    size_t done = 0;
    for (; done < changes->count && (done == 0 || clock_ns(CLOCK_MONOTONIC) < deadline_ns); done++) {
        apply_change(source, &changes->items[done]);
        cgroup_unref(changes->items[done].cgroup);
    }
    if (done == 0)
        return;
    changes->count -= done;
    memmove(changes->items, changes->items + done, changes->count * sizeof(CgroupChange));
    subscription_add_notes(source->backend->subscription, source->context->notes);
}

static void choose_busiest(CgroupSource *source, int64_t gone_by_ns)
{
    SCOPED(cgroup_list_done) CgroupList changed = {0};
    busiest_choose(source->busiest, gone_by_ns, &changed);
    ARRAY_FOREACH (node, changed)
        reconsider(source, *node);
}

static Tally *usage_tally(CgroupUsage *usage, size_t index)
{
    return (Tally *)((char *)usage + usage_values[index].offset);
}

static void report_usage(CgroupSource *source, const CountedCgroup *cgroup, bool complete)
{
    FrameBuilder *builder = source->context->builder;
    for (size_t event = 0; event < source->set.event_count; event++)
        if (columns_have(&source->event_columns, event))
            builder_add_tally(builder, cgroup->target, event, &cgroup->usage->tallies[event]);
    for (size_t i = 0; i < LENGTH_OF(usage_values); i++)
        if (source->usage_columns[i] >= 0)
            builder_add_tally(builder, cgroup->target, source->usage_columns[i], usage_tally(cgroup->usage, i));
    if (source->waits)
        wait_reporter_add_values(source->waits, cgroup, complete);
    builder_add_cpus_used(builder, cgroup->target, cgroup->usage->cpus, source->set.cpu_words);
}

static void mark_every_count_missing(CgroupSource *source)
{
    MAP_FOREACH (entry, &source->set.by_id) {
        CgroupUsage *usage = counted_set_usage(&source->set, entry->value);
        for (size_t i = 0; i < LENGTH_OF(usage_values); i++)
            usage_tally(usage, i)->missing = true;
        for (size_t event = 0; event < source->set.event_count; event++)
            usage->tallies[event].missing = true;
    }
}

/* A cgroup has had its last frame if it was known to be gone when that frame was read. */
static void drop_ended(CgroupSource *source)
{
    size_t kept = 0;
    ARRAY_FOREACH (item, source->gone) {
        if ((*item)->ended)
            stop_counting(source, *item);
        else
            source->gone.items[kept++] = *item;
    }
    source->gone.count = kept;
}

static void source_read(Source *base, int64_t now_ns)
{
    CgroupSource *source = (CgroupSource *)base;
    CgroupBackend *backend = source->backend;
    drop_ended(source);
    /* A backend that must open counters for a new cgroup does so between ticks. */
    if (backend->fetch) {
        backend->fetch(backend, source->busiest);
        apply_changes(source, INT64_MAX);
    }
    /* One that went in this very interval still has its counts to show. */
    if (source->busiest && busiest_tick(source->busiest, now_ns))
        choose_busiest(source, source->set.interval_began_ns);
    bool complete = backend->read(backend);
    complete &= cpuset_count(&source->context->untyped) == 0;
    if (!complete)
        mark_every_count_missing(source);
    if (source->tasks)
        task_reporter_read(source->tasks, now_ns, complete);
    if (source->waits)
        wait_reporter_read(source->waits, &source->wait_rows, now_ns, complete);
    wait_rows_done(&source->wait_rows);

    ARRAY_FOREACH (cgroup, source->set.ran)
        report_usage(source, *cgroup, complete);
    /* Without counters there is no telling which cgroups ran. */
    file_reader_read(source->files, now_ns, source->context->closing || (!source->counts_events && !backend->fetch));

    ARRAY_FOREACH (cgroup, source->gone)
        (*cgroup)->ended = (*cgroup)->gone_ns <= now_ns;
    counted_set_next_interval(&source->set, now_ns);
}

static void source_maintain(Source *base, int64_t deadline_ns)
{
    CgroupSource *source = (CgroupSource *)base;
    drop_ended(source);
    source->backend->maintain(source->backend, deadline_ns);
    apply_changes(source, deadline_ns);
    if (source->busiest && busiest_poll(source->busiest, deadline_ns))
        choose_busiest(source, INT64_MAX);

    source->with_new_files.count = 0;
    file_reader_sweep(source->files, deadline_ns, &source->with_new_files);
    ARRAY_FOREACH (cgroup, source->with_new_files)
        renew_target(source, *cgroup);
}

static void source_free(Source *base)
{
    CgroupSource *source = (CgroupSource *)base;
    task_reporter_free(source->tasks);
    wait_reporter_free(source->waits);
    counted_set_next_interval(&source->set, 0);
    CountedList all = {0};
    MAP_FOREACH (entry, &source->set.by_id)
        ARRAY_PUSH(all, entry->value);
    ARRAY_FOREACH (cgroup, all)
        stop_counting(source, *cgroup);
    free(all.items);
    ARRAY_FOREACH (change, source->changes)
        cgroup_unref(change->cgroup);
    busiest_free(source->busiest);
    file_reader_free(source->files);
    cgroup_selection_free(source->selection);
    if (source->backend)
        source->backend->free(source->backend);
    counted_set_done(&source->set);
    free(source->changes.items);
    free(source->gone.items);
    free(source->with_new_files.items);
    free(source);
}
DEFINE_SCOPED(Source, source_free)

static int open_backend(CgroupSource *source, size_t other_descriptors, CgroupList *existing, Error *error)
{
    SourceContext *context = source->context;
    context->bpf_failure = (Error){0};
    context->backend = "perf";
    bool needs_counts = source->counts_events || session_wants_waits(context);
    for (size_t i = 0; i < LENGTH_OF(usage_values); i++)
        needs_counts |= source_value_column(context, usage_values[i].value) >= 0;
    if (context->spec->backend == BACKEND_PERF || !needs_counts)
        return perf_backend_new(context, &source->set, existing, &source->backend, error);

    int r = descriptors_require(context->spec, other_descriptors + cgroup_counter_descriptors(context), error);
    if (r < 0)
        return r;
    Error why;
    if (bpf_backend_new(context, &source->set, existing, &source->backend, &why) == 0) {
        context->backend = "bpf";
        return 0;
    }
    if (why.code == ERROR_UNMEASURABLE)
        return error_set(error, why.code, "%s", why.message);
    if (context->spec->backend == BACKEND_BPF)
        return error_set(error, ERROR_UNMEASURABLE, "cannot count cgroups with BPF: %s; use --backend perf",
                         why.message);
    context->bpf_failure = why;
    strings_add_unique(context->notes, "cgroups are counted with perf events, which cost more than BPF: %s",
                       why.message);
    return perf_backend_new(context, &source->set, existing, &source->backend, error);
}

static int compare_paths(const void *left, const void *right)
{
    return strverscmp((*(Cgroup *const *)left)->path, (*(Cgroup *const *)right)->path);
}

static int require_descriptors(const CgroupSource *source, const CgroupList *existing, size_t others, Error *error)
{
    const CollectSpec *spec = source->context->spec;
    size_t count = 0;
    if (source->backend->add) {
        count = spec->all_cgroups ? 0 : spec->top_cgroups;
        ARRAY_FOREACH (node, *existing) {
            SCOPED(cgroup_names_done) CgroupNames names = subscription_names(source->backend->subscription, *node);
            count += cgroup_selection_has(source->selection, (*node)->path, &names);
        }
    }
    size_t each = cgroup_counter_descriptors(source->context);
    return descriptors_require(spec, others + MIN(count, existing->count) * each, error);
}

static int count_existing(CgroupSource *source, const CgroupList *existing, Error *error)
{
    if (source->busiest) {
        SCOPED(cgroup_list_done) CgroupList chosen = {0};
        busiest_choose(source->busiest, INT64_MAX, &chosen);
    }
    ARRAY_FOREACH (node, *existing) {
        SCOPED(cgroup_names_done) CgroupNames names = subscription_names(source->backend->subscription, *node);
        bool selected = cgroup_selection_has(source->selection, (*node)->path, &names);
        if (!selected && !busiest_has(source->busiest, *node))
            continue;
        if (start_counting(source, *node, selected, &names, error) < 0)
            return error_prefix(error, "cannot count cgroup %s: ", (*node)->path);
    }
    log_debug("counting %zu of %zu cgroups on the %s backend", source->set.by_id.count, existing->count,
              source->context->backend);
    return 0;
}

static void note_excluded_cpus(SourceContext *context)
{
    CpuSet counted = cgroup_counted_cpus(context), excluded = context->online;
    cpuset_subtract(&excluded, &counted);
    SCOPED(free) char *list = cpuset_format(&excluded);
    if (cpuset_count(&excluded) > 0)
        strings_add_unique(context->notes,
                           "cgroups' counts leave out their work on the isolated CPUs %s; add --cpu %s to include it",
                           list, list);
}

static void start_tasks(CgroupSource *source)
{
    CgroupBackend *backend = source->backend;
    source->tasks = task_reporter_new((TaskReporting){.context = source->context,
                                                      .subscription = backend->subscription,
                                                      .cgroups = &source->set,
                                                      .has_hook = backend->fetch != NULL});
    backend->activities = task_reporter_activities(source->tasks);
    if (!backend->fetch)
        strings_add_unique(source->context->notes, "without BPF, processes have only CPU time, memory and I/O, and "
                                                   "those that start and end between two readings are in '(other)'");
}

static void start_waits(CgroupSource *source)
{
    CgroupBackend *backend = source->backend;
    if (!backend->fetch || !session_wants_waits(source->context))
        return;
    if (!subscription_counts_waits(backend->subscription)) {
        strings_add_unique(source->context->notes, "waits for a CPU are not measured, since that takes a kernel with "
                                                   "CONFIG_SCHED_INFO and CONFIG_FAIR_GROUP_SCHED");
        return;
    }
    source->waits = wait_reporter_new(source->context, &source->set, backend->subscription);
    backend->waits = &source->wait_rows;
}

int cgroup_source_new(SourceContext *context, size_t other_descriptors, Source **ret, Error *error)
{
    CgroupSource *source = xcalloc(1, sizeof(*source));
    SCOPED(source_free) Source *base = &source->source;
    const CollectSpec *spec = context->spec;
    source->context = context;
    source->event_columns = counters_columns(context->plan, -1);
    source->counts_events = memcmp(&source->event_columns, &(ColumnSet){0}, sizeof(ColumnSet)) != 0;
    /* No cgroup that exists already is born in the first interval. */
    source->set = (CountedSet){.event_count = context->plan->events.count,
                               .cpu_words = howmany(cgroup_cpu_limit(context), 64),
                               .interval = 1,
                               .interval_began_ns = INT64_MAX};

    SCOPED(cgroup_list_done) CgroupList existing = {0};
    int r = open_backend(source, other_descriptors, &existing, error);
    if (r < 0)
        return r;
    Subscription *subscription = source->backend->subscription;
    source->set.mount = subscription_mount(subscription);
    for (size_t i = 0; i < LENGTH_OF(usage_values); i++) {
        ValueId value = usage_values[i].value;
        bool measured = source->backend->fetch || (value == VALUE_CPU_OWN && source->counts_events);
        source->usage_columns[i] = measured ? source_value_column(context, value) : -1;
    }
    if (spec->top_cgroups > 0 && source->set.mount->v2_root < 0)
        return error_set(error, ERROR_UNMEASURABLE,
                         "--top-cgroups needs cgroup v2, which is not mounted; name the cgroups with --cgroup");

    qsort(existing.items, existing.count, sizeof(Cgroup *), compare_paths);
    r = cgroup_selection_new(spec, subscription, &existing, context->notes, &source->selection, error);
    r = r ?: require_descriptors(source, &existing, other_descriptors, error);
    if (r < 0)
        return r;
    source->files = file_reader_new(context, &source->set, /* sees_wakeups */ source->backend->fetch != NULL);
    if (spec->top_cgroups > 0 && !spec->all_cgroups)
        source->busiest = busiest_new(source->set.mount, &existing, spec->top_cgroups, !source->backend->fetch);
    start_waits(source);
    r = count_existing(source, &existing, error);
    if (r < 0)
        return r;
    source->set.interval_began_ns = 1;
    if (spec->processes)
        start_tasks(source);

    note_excluded_cpus(context);
    subscription_add_notes(subscription, context->notes);
    *base = (Source){.read = source_read,
                     .maintain = source_maintain,
                     .free = source_free,
                     .wake_fd = subscription_fd(subscription)};
    *ret = STEAL(base);
    return 0;
}
