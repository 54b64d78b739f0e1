#include "collect/cgroup/source.h"

#include "collect/cgroup/backend.h"
#include "collect/cgroup/files.h"
#include "collect/cgroup/selection.h"
#include "collect/cgroup/top.h"
#include "collect/counters.h"
#include "collect/descriptors.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A runtime writes a container's name soon after it makes the cgroup, or never. */
#define FIRST_NAME_RETRY_NS (50 * NS_PER_MS)
#define LONGEST_NAME_RETRY_NS NS_PER_MINUTE

typedef struct {
    uint64_t id;
    int64_t due_ns, wait_ns;
} Unnamed;

typedef struct {
    Source source;
    SourceContext *context;
    CgroupTree *tree;
    CgroupBackend *backend;
    Selection *selection;
    FileReader *files;
    TopCgroups *top; /* NULL without --top-cgroups. */
    ColumnSet event_columns;
    bool counts_events;
    ARRAY(Unnamed) unnamed;
    CgroupList changed; /* Scratch. */
    size_t ended;       /* How many at the start of the tree's `departed` have had their last frame. */
} CgroupSource;

static void set_names(Target *target, CgroupNames *names)
{
    free(target->label);
    target->label = STEAL(names->label);
    strings_done(&target->aliases);
    target->aliases = EXCHANGE(names->aliases, (Strings){0});
}

static void add_target(CgroupSource *source, Cgroup *cgroup, Target *target)
{
    target->cgroup_id = cgroup->id;
    target->intermittent = !cgroup->selected;
    target->columns = source->event_columns;
    file_reader_claim_columns(source->files, cgroup, &target->columns);
    cgroup->target = builder_add_target(source->context->builder, target);
}

/* A target's columns are fixed, so other columns need a new one. It has the same name, and so is the same series. */
static void renew_target(CgroupSource *source, Cgroup *cgroup)
{
    Target *target = target_copy(builder_target(source->context->builder, cgroup->target));
    builder_drop_target(source->context->builder, cgroup->target);
    add_target(source, cgroup, target);
}

static void ask_names_later(CgroupSource *source, Cgroup *cgroup)
{
    if (!EXCHANGE(cgroup->unnamed, true))
        ARRAY_PUSH(source->unnamed,
                   (Unnamed){cgroup->id, clock_ns(CLOCK_MONOTONIC) + FIRST_NAME_RETRY_NS, FIRST_NAME_RETRY_NS});
}

/* On failure the cgroup is watched all the same, with unknown counts. */
static int watch(CgroupSource *source, Cgroup *cgroup, Error *error)
{
    int r = source->backend->watch ? source->backend->watch(source->backend, cgroup, error) : 0;
    if (r == -ENOENT)
        return 0;
    cgroup->watched = true;
    file_reader_watch(source->files, cgroup);

    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_read(cgroup->path);
    if (names.pending)
        ask_names_later(source, cgroup);
    Target *target = target_new(TARGET_CGROUP, cgroup->path);
    set_names(target, &names);
    add_target(source, cgroup, target);
    return r;
}

static void watch_or_note(CgroupSource *source, Cgroup *cgroup)
{
    Error error;
    int r = watch(source, cgroup, &error);
    if (r == ERROR_LIMIT || r == -EMFILE)
        strings_add_unique(source->context->notes, "some new cgroups have unknown counts, since pmud is out of file "
                                                   "descriptors; raise its limit (LimitNOFILE=, ulimit -n)");
    else if (r < 0)
        strings_add_unique(source->context->notes, "some new cgroups have unknown counts: %s", error.message);
}

static void unwatch(CgroupSource *source, Cgroup *cgroup)
{
    if (!EXCHANGE(cgroup->watched, false))
        return;
    if (source->backend->unwatch)
        source->backend->unwatch(source->backend, cgroup);
    file_reader_unwatch(source->files, cgroup);
    builder_drop_target(source->context->builder, cgroup->target);
}

static bool is_wanted(const Cgroup *cgroup)
{
    return cgroup->selected || cgroup->busiest;
}

static void select_cgroup(CgroupSource *source, Cgroup *cgroup)
{
    SCOPED(cgroup_names_done) CgroupNames names = {0};
    if (selection_uses_names(source->selection))
        names = cgroup_names_read(cgroup->path);
    if (names.pending)
        ask_names_later(source, cgroup);
    cgroup->selected = selection_has(source->selection, cgroup, &names);
}

static void adopt_arrivals(CgroupSource *source, int64_t deadline_ns)
{
    CgroupList *arrived = &source->tree->arrived;
    size_t done = 0;
    for (; done < arrived->count && (done == 0 || clock_ns(CLOCK_MONOTONIC) < deadline_ns); done++) {
        Cgroup *cgroup = arrived->items[done];
        select_cgroup(source, cgroup);
        if (cgroup->selected && !cgroup->watched)
            watch_or_note(source, cgroup);
    }
    cgroup_list_drop_first(arrived, done);
}

/* Returns whether its runtime has still not named it. */
static bool ask_names_again(CgroupSource *source, Cgroup *cgroup)
{
    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_read(cgroup->path);
    if (names.pending)
        return true;
    cgroup->selected |= selection_has(source->selection, cgroup, &names);
    if (cgroup->watched) {
        Target *target = target_copy(builder_target(source->context->builder, cgroup->target));
        set_names(target, &names);
        builder_replace_target(source->context->builder, target);
    } else if (cgroup->selected) {
        watch_or_note(source, cgroup);
    }
    return false;
}

static void name_the_unnamed(CgroupSource *source, int64_t deadline_ns)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = source->unnamed.count; i-- > 0;) {
        if (source->unnamed.items[i].due_ns > now_ns)
            continue;
        Cgroup *cgroup = map_get(&source->tree->by_id, source->unnamed.items[i].id);
        bool again = cgroup && !cgroup->buried && ask_names_again(source, cgroup);
        Unnamed *unnamed = &source->unnamed.items[i];
        unnamed->wait_ns = MIN(2 * unnamed->wait_ns, LONGEST_NAME_RETRY_NS);
        unnamed->due_ns = now_ns + unnamed->wait_ns;
        if (!again)
            *unnamed = source->unnamed.items[--source->unnamed.count];
        if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            return;
    }
}

static void choose_busiest(CgroupSource *source)
{
    source->changed.count = 0;
    top_choose(source->top, &source->changed);
    ARRAY_FOREACH (cgroup, source->changed) {
        if (!is_wanted(*cgroup))
            unwatch(source, *cgroup);
        else if (!(*cgroup)->watched)
            watch_or_note(source, *cgroup);
    }
}

static void report_usage(CgroupSource *source, const Cgroup *cgroup)
{
    FrameBuilder *builder = source->context->builder;
    for (size_t event = 0; event < source->tree->event_count; event++)
        if (columns_have(&source->event_columns, event))
            builder_add_tally(builder, cgroup->target, event, &cgroup->usage->tallies[event]);
    builder_add_cpus_used(builder, cgroup->target, cgroup->usage->cpus, source->tree->cpu_words);
}

static void doubt_every_count(CgroupSource *source)
{
    MAP_FOREACH (entry, &source->tree->by_id) {
        Cgroup *cgroup = entry->value;
        for (size_t event = 0; cgroup->watched && event < source->tree->event_count; event++)
            cgroup_tree_usage(source->tree, cgroup)->tallies[event].missing = true;
    }
}

static void drop_ended(CgroupSource *source, int64_t now_ns)
{
    for (size_t i = 0; i < source->ended; i++)
        unwatch(source, source->tree->departed.items[i]);
    cgroup_tree_bury(source->tree, EXCHANGE(source->ended, 0), now_ns);
}

static void source_read(Source *base, int64_t now_ns)
{
    CgroupSource *source = (CgroupSource *)base;
    CgroupTree *tree = source->tree;
    if (source->ended > 0)
        drop_ended(source, now_ns);
    bool complete = source->backend->read(source->backend);
    if (!source->backend->watch)
        adopt_arrivals(source, INT64_MAX);
    if (source->top && top_add_usage(source->top, now_ns))
        choose_busiest(source);
    if (!complete || cpuset_count(&source->context->untyped) > 0)
        doubt_every_count(source);

    ARRAY_FOREACH (cgroup, tree->ran)
        if ((*cgroup)->watched)
            report_usage(source, *cgroup);
    /* Without counters there is no telling which cgroups ran. */
    file_reader_read(source->files, now_ns, source->context->closing || !source->counts_events);

    if (tree->arrived.count == 0)
        source->ended = tree->departed.count;
    cgroup_tree_next_interval(tree);
}

static void source_maintain(Source *base, int64_t deadline_ns)
{
    CgroupSource *source = (CgroupSource *)base;
    drop_ended(source, clock_ns(CLOCK_MONOTONIC));
    source->backend->maintain(source->backend, deadline_ns);
    adopt_arrivals(source, deadline_ns);
    name_the_unnamed(source, deadline_ns);
    if (source->top && top_poll(source->top, deadline_ns))
        choose_busiest(source);

    source->changed.count = 0;
    file_reader_sweep(source->files, deadline_ns, &source->changed);
    ARRAY_FOREACH (cgroup, source->changed)
        renew_target(source, *cgroup);
}

static void source_free(Source *base)
{
    CgroupSource *source = (CgroupSource *)base;
    if (source->backend) {
        MAP_FOREACH (entry, &source->tree->by_path)
            unwatch(source, entry->value);
        ARRAY_FOREACH (cgroup, source->tree->departed)
            unwatch(source, *cgroup);
        source->backend->free(source->backend);
    }
    top_free(source->top);
    file_reader_free(source->files);
    selection_free(source->selection);
    cgroup_tree_free(source->tree);
    free(source->unnamed.items);
    free(source->changed.items);
    free(source);
}
DEFINE_SCOPED(Source, source_free)

static int open_backend(CgroupSource *source, size_t other_descriptors, Error *error)
{
    SourceContext *context = source->context;
    context->bpf_failure = (Error){0};
    if (context->spec->backend != BACKEND_PERF && source->counts_events) {
        int r = descriptors_require(context->spec, other_descriptors + cgroup_counter_descriptors(context), error);
        if (r < 0)
            return r;
        Error why;
        if (bpf_backend_new(context, source->tree, &source->backend, &why) == 0) {
            context->backend = "bpf";
            return 0;
        }
        if (context->spec->backend == BACKEND_BPF)
            return error_set(error, ERROR_UNMEASURABLE, "cannot count cgroups with BPF: %s; use --backend perf",
                             why.message);
        context->bpf_failure = why;
        strings_add_unique(context->notes, "cgroups are counted with perf events, which cost more than BPF: %s",
                           why.message);
    }
    source->backend = perf_backend_new(context, source->tree);
    context->backend = "perf";
    return 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strverscmp((*(Cgroup *const *)left)->path, (*(Cgroup *const *)right)->path);
}

static int watch_first_cgroups(CgroupSource *source, size_t other_descriptors, Error *error)
{
    CgroupList *found = &source->tree->arrived;
    qsort(found->items, found->count, sizeof(Cgroup *), compare_paths);
    size_t count = source->context->spec->all_cgroups ? 0 : source->context->spec->top_cgroups;
    ARRAY_FOREACH (cgroup, *found) {
        select_cgroup(source, *cgroup);
        count += (*cgroup)->selected;
    }
    size_t each = source->backend->watch ? cgroup_counter_descriptors(source->context) : 0;
    int r = descriptors_require(source->context->spec, other_descriptors + MIN(count, found->count) * each, error);
    if (r < 0)
        return r;

    if (source->top)
        top_choose(source->top, &source->changed);
    ARRAY_FOREACH (cgroup, *found)
        if (is_wanted(*cgroup) && watch(source, *cgroup, error) < 0)
            return error_prefix(error, "cannot count cgroup %s: ", (*cgroup)->path);
    found->count = 0;
    return 0;
}

static void note_spared_cpus(SourceContext *context)
{
    CpuSet counted = cgroup_counted_cpus(context), spared = context->online;
    cpuset_subtract(&spared, &counted);
    SCOPED(free) char *list = cpuset_format(&spared);
    if (cpuset_count(&spared) > 0)
        strings_add_unique(context->notes,
                           "cgroups' counts leave out their work on the isolated CPUs %s; add --cpu %s to include it",
                           list, list);
}

int cgroup_source_new(SourceContext *context, size_t other_descriptors, Source **ret, Error *error)
{
    CgroupSource *source = xcalloc(1, sizeof(*source));
    SCOPED(source_free) Source *base = &source->source;
    const CollectSpec *spec = context->spec;
    source->context = context;
    source->event_columns = counters_columns(context->plan, -1);
    source->counts_events = memcmp(&source->event_columns, &(ColumnSet){0}, sizeof(ColumnSet)) != 0;

    int r = cgroup_tree_new(context->plan->events.count, &context->host->topology.possible, &source->tree, error);
    if (r < 0)
        return r;
    if (spec->top_cgroups > 0 && source->tree->mount.v2_root < 0)
        return error_set(error, ERROR_UNMEASURABLE,
                         "--top-cgroups needs cgroup v2, which is not mounted; name the cgroups with --cgroup");
    r = open_backend(source, other_descriptors, error);
    if (r < 0)
        return r;
    r = selection_new(spec, source->tree, context->notes, &source->selection, error);
    if (r < 0)
        return r;
    source->files = file_reader_new(context, source->tree);
    if (spec->top_cgroups > 0 && !spec->all_cgroups)
        source->top = top_new(source->tree, spec->top_cgroups, /* polling */ source->backend->watch != NULL);
    r = watch_first_cgroups(source, other_descriptors, error);
    if (r < 0)
        return r;

    note_spared_cpus(context);
    *base = (Source){
        .read = source_read, .maintain = source_maintain, .free = source_free, .wake_fd = source->backend->wake_fd};
    *ret = STEAL(base);
    return 0;
}
