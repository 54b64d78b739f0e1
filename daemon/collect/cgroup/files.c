/* The entries form a tree of their own, by path. Beside the counted cgroups it has their uncounted ancestors, whose
 * quotas hold them back and whose io.stat shows when one of them needs reading. */
#include "collect/cgroup/files.h"

#include <sys/queue.h>

#include "collect/cgroup/backend.h"
#include "collect/cgroup/file_node.h"
#include "collect/descriptors.h"
#include "collect/time_share.h"
#include "lib/ancestor.h"
#include "lib/clock.h"

/* A cgroup is read until a tick this long after its last sign of life. The kernel shows a stall only once it has lasted
 * a jiffy, and throttling only once the quota's period is over. */
#define FOLLOW_NS (250 * NS_PER_MS)
/* The same for one that stalled though it was not seen to wake, as on an isolated CPU. */
#define FOLLOW_UNSEEN_NS NS_PER_MINUTE
#define GAUGE_POLL_PERIOD_NS (10 * NS_PER_S)
/* Past this rate the idle cgroups are polled less often, so that any number of them costs the same. */
#define MAX_POLLS_PER_S 50
/* At every so many polls, an idle cgroup's counts are read too, and its missing files are looked for. */
#define POLLS_PER_FULL_READ 5
/* How often a busy cgroup's missing files are looked for: at first, and once that many searches are behind it. */
#define SEARCH_PERIOD_NS (900 * NS_PER_MS)
#define EARLY_SEARCHES 5
#define LATE_SEARCH_PERIOD_NS (9 * NS_PER_S)

typedef struct CgroupFiles CgroupFiles;

struct CgroupFiles {
    FileNode node;         /* First, so that a node's parent is an entry too. */
    CountedCgroup *cgroup; /* NULL for an ancestor that is not counted. */
    LIST_HEAD(, CgroupFiles) children;
    LIST_ENTRY(CgroupFiles) siblings, of_frame;
    TAILQ_ENTRY(CgroupFiles) by_gauge_poll;

    uint64_t read_in, io_read_in; /* The ticks that last read all its counts, and its io.stat. */
    int64_t read_ns, searched_ns, gauges_read_ns;
    unsigned searches;
    unsigned polls;          /* Since its last full read. */
    int64_t children_ahead;  /* What the last tick left of node.unexplained_io. */
    int64_t follow_until_ns; /* 0 unless the next tick is to read it. */
    ValueSet declared;
    ValueSet deferred; /* Gauges that are to be read with its counts, once. */
    bool was_moving;   /* Its counts grew in the last interval. */
    bool in_frame;
};

struct FileReader {
    SourceContext *context;
    CountedSet *set;
    bool sees_wakeups;
    bool sees_all_cpus; /* Then no task can stall unseen. */
    int columns[VALUE_COUNT];
    ValueSet wanted;
    ValueSet needed; /* With those that the wanted ones are derived from. */
    FileAccess access;

    Map by_path;
    size_t count;
    TAILQ_HEAD(, CgroupFiles) by_gauge_poll; /* The one that has waited longest comes first. */
    LIST_HEAD(, CgroupFiles) next_frame;     /* Those with something to report, or to read again. */
    ARRAY(uint64_t) changed;                 /* Cgroup ids. */

    uint64_t tick;
    int64_t tick_ns;
    uint64_t interval_us; /* The length of the one that the tick ended. */
    int64_t polled_ns, io_checked_ns;
    double polls_owed;
};

static CgroupFiles *parent_of(const CgroupFiles *files)
{
    return (CgroupFiles *)files->node.parent;
}

static void add_to_frame(FileReader *reader, CgroupFiles *files)
{
    if (!files->cgroup || files->in_frame)
        return;
    files->in_frame = true;
    LIST_INSERT_HEAD(&reader->next_frame, files, of_frame);
}

static void remove_from_frame(CgroupFiles *files)
{
    if (!files->in_frame)
        return;
    files->in_frame = false;
    LIST_REMOVE(files, of_frame);
}

static void follow(FileReader *reader, CgroupFiles *files, int64_t until_ns)
{
    files->follow_until_ns = MAX(files->follow_until_ns, until_ns);
    add_to_frame(reader, files);
}

static void read_values(FileReader *reader, CgroupFiles *files, ValueSet values, bool keep_open)
{
    FileNode *node = &files->node;
    const CountedCgroup *cgroup = files->cgroup;
    values &= reader->needed;
    if (!cgroup)
        values &= THROTTLING_VALUES | IO_VALUES;
    else if (cgroup_is_machine_root(cgroup->node)) /* The kernel does not measure it for the machine, and prints 0. */
        values &= ~VALUE_BIT(VALUE_PSI_CPU_FULL);
    node->gone = cgroup && cgroup->gone_ns;
    node->from_zero = cgroup && cgroup->born_in == reader->set->interval ? COUNT_VALUES : 0;

    ValueSet present_before = node->present;
    file_node_read(&reader->access, node, values, keep_open);
    if (node->moving || node->uncertain || node->sampled)
        add_to_frame(reader, files);
    if (cgroup && node->present != present_before)
        ARRAY_PUSH(reader->changed, cgroup->id);
}

/* The values that it lacks, if it is time to look whether their controllers have been switched on. */
static ValueSet take_search(CgroupFiles *files, int64_t now_ns)
{
    if (now_ns - files->searched_ns < (files->searches < EARLY_SEARCHES ? SEARCH_PERIOD_NS : LATE_SEARCH_PERIOD_NS))
        return 0;
    files->searches++;
    files->searched_ns = now_ns;
    return ~files->node.present;
}

static unsigned count_cpus_used(const FileReader *reader, const CountedCgroup *cgroup)
{
    unsigned count = 0;
    for (size_t i = 0; cgroup && cgroup->usage && i < reader->set->cpu_words; i++)
        count += __builtin_popcountll(cgroup->usage->cpus[i]);
    return count;
}

static bool polls_are_slow(const FileReader *reader)
{
    return reader->count > MAX_POLLS_PER_S * GAUGE_POLL_PERIOD_NS / NS_PER_S;
}

/* Reads it once in a tick, after its ancestors. `done` is what this tick has read of it already. */
static void read_counts(FileReader *reader, CgroupFiles *files, ValueSet done)
{
    FileNode *node = &files->node;
    if (files->read_in == reader->tick)
        return;
    files->read_in = files->io_read_in = reader->tick;
    if (node->parent)
        read_counts(reader, parent_of(files), 0);
    const CountedCgroup *cgroup = files->cgroup;
    if (cgroup && cgroup->gone_ns && !cgroup->usage && !files->was_moving)
        return;

    ValueSet values = (node->present & COUNT_VALUES) | EXCHANGE(files->deferred, 0);
    values |= take_search(files, reader->tick_ns);
    if (polls_are_slow(reader) && reader->tick_ns - files->gauges_read_ns >= GAUGE_POLL_PERIOD_NS) {
        files->gauges_read_ns = reader->tick_ns;
        values |= node->present & GAUGE_VALUES;
    }
    read_values(reader, files, values & ~done, /* keep_open */ true);

    /* An uncounted ancestor may have been throttled for the sake of other cgroups, while it was not being read. */
    uint64_t unread_us = (reader->tick_ns - EXCHANGE(files->read_ns, reader->tick_ns)) / NS_PER_US;
    if (!cgroup && unread_us > reader->interval_us)
        node->quota.owed_us = node->quota.owed_us * reader->interval_us / unread_us;
    if (reader->needed & THROTTLING_VALUES)
        file_node_book_throttling(&reader->access, node, reader->interval_us, count_cpus_used(reader, cgroup));
    if (node->moving)
        add_to_frame(reader, files);
}

/* A task that wakes and gets no CPU leaves no other trace. All else that grows takes a task that has run. */
static void look_for_starvation(FileReader *reader, CgroupFiles *files)
{
    if (!files->cgroup || files->cgroup->gone_ns || files->read_in == reader->tick)
        return;
    read_values(reader, files, files->node.present & CPU_PRESSURE_VALUES, /* keep_open */ true);
    if (files->node.moving)
        read_counts(reader, files, CPU_PRESSURE_VALUES);
}

static void read_io(FileReader *reader, CgroupFiles *files)
{
    if (files->io_read_in == reader->tick || (files->cgroup && files->cgroup->gone_ns))
        return;
    files->io_read_in = reader->tick;
    read_values(reader, files, files->node.present & IO_VALUES, /* keep_open */ false);
}

/* Dirty pages are written back while their cgroup sleeps. A parent's io.stat includes its children's, so these are
 * read only for as long as some of its growth is not accounted for. */
static void look_for_writeback(FileReader *reader, CgroupFiles *files)
{
    FileNode *node = &files->node;
    bool has_no_file = !node->parent && !(node->present & IO_VALUES);
    CgroupFiles *child;
    LIST_FOREACH (child, &files->children, siblings) {
        if (node->unexplained_io > 0 || has_no_file)
            read_io(reader, child);
        if (child->io_read_in == reader->tick || child->node.unexplained_io > 0)
            look_for_writeback(reader, child);
    }
    /* Children are read after their parent, so they can be ahead of it until the next tick. */
    int64_t children_ahead = MIN(node->unexplained_io, 0);
    node->unexplained_io = children_ahead < files->children_ahead ? children_ahead : 0;
    files->children_ahead = node->unexplained_io;
}

static void check_io_is_measured(FileReader *reader, int64_t now_ns)
{
    int v1_root = reader->access.mount->v1_roots[CONTROLLER_IO];
    reader->access.io_is_measured = reader->needed & IO_VALUES && (v1_root < 0 || io_v1_is_measured(v1_root));
    reader->io_checked_ns = now_ns;
}

FileReader *file_reader_new(SourceContext *context, CountedSet *set, bool sees_wakeups)
{
    FileReader *reader = xcalloc(1, sizeof(*reader));
    reader->context = context;
    reader->set = set;
    reader->sees_wakeups = sees_wakeups;
    reader->access.mount = set->mount;
    reader->access.layout = context->layout;
    VALUES_FOREACH (value, COUNT_VALUES | GAUGE_VALUES) {
        reader->columns[value] = source_value_column(context, value);
        if (reader->columns[value] >= 0 && reader->access.mount->v2_root >= 0)
            reader->wanted |= VALUE_BIT(value);
    }
    /* The hook counts these, also in cgroups without the memory controller. */
    if (sees_wakeups)
        reader->wanted &= ~VALUE_BIT(VALUE_OOM_KILLS);
    reader->needed = reader->wanted;
    if (reader->wanted & THROTTLING_VALUES)
        reader->needed |= THROTTLING_VALUES | CPU_PRESSURE_VALUES;
    if (reader->wanted & IO_VALUES)
        reader->needed |= IO_VALUES;
    TAILQ_INIT(&reader->by_gauge_poll);
    reader->tick_ns = reader->polled_ns = clock_ns(CLOCK_MONOTONIC);
    check_io_is_measured(reader, reader->tick_ns);
    reader->access.max_kept_fd = descriptors_max_kept();
    return reader;
}

void file_reader_free(FileReader *reader)
{
    if (!reader)
        return;
    block_cache_clear(&reader->access.devices);
    map_done(&reader->by_path);
    free(reader->changed.items);
    free(reader);
}

static void take_baselines(FileReader *reader, CgroupFiles *files, CountedCgroup *cgroup)
{
    remove_from_frame(files);
    file_node_reset(&reader->access, &files->node);
    files->cgroup = cgroup;
    files->node.id = cgroup ? cgroup->id : 0;
    files->polls = reader->count % POLLS_PER_FULL_READ; /* This spreads the full reads. */
    files->read_ns = files->searched_ns = clock_ns(CLOCK_MONOTONIC);
    files->follow_until_ns = 0;
    files->searches = 0;
    files->declared = files->deferred = 0;
    read_values(reader, files, reader->needed, /* keep_open */ false);
}

/* Adds its ancestors too. It takes the path from any entry that has it. */
static CgroupFiles *add_entry(FileReader *reader, const char *path)
{
    CgroupFiles *parent = NULL;
    SCOPED(free) char *parent_path = xstrdup(path);
    if (path_go_up(parent_path)) {
        parent = map_get_named(&reader->by_path, parent_path);
        if (!parent) {
            parent = add_entry(reader, parent_path);
            take_baselines(reader, parent, NULL);
        }
    }
    CgroupFiles *files = xcalloc(1, sizeof(*files));
    file_node_init(&files->node, path, parent ? &parent->node : NULL);
    if (parent)
        LIST_INSERT_HEAD(&parent->children, files, siblings);
    map_remove_named(&reader->by_path, path);
    map_put_named(&reader->by_path, files->node.path, files);
    TAILQ_INSERT_TAIL(&reader->by_gauge_poll, files, by_gauge_poll);
    reader->count++;
    return files;
}

/* Removes an entry that has no more use, and then its parent likewise. */
static void prune(FileReader *reader, CgroupFiles *files)
{
    while (files && !files->cgroup && LIST_EMPTY(&files->children)) {
        SCOPED(free) CgroupFiles *pruned = EXCHANGE(files, parent_of(files));
        if (files)
            LIST_REMOVE(pruned, siblings);
        if (map_get_named(&reader->by_path, pruned->node.path) == pruned)
            map_remove_named(&reader->by_path, pruned->node.path);
        TAILQ_REMOVE(&reader->by_gauge_poll, pruned, by_gauge_poll);
        reader->count--;
        file_node_reset(&reader->access, &pruned->node);
        free(pruned->node.path);
    }
}

void file_reader_watch(FileReader *reader, CountedCgroup *cgroup)
{
    if (!reader->wanted)
        return;
    /* A cgroup of this path that was removed may still be waiting for its last frame. */
    CgroupFiles *files = map_get_named(&reader->by_path, cgroup->path);
    if (!files || files->cgroup)
        files = add_entry(reader, cgroup->path);
    cgroup->files = files;
    take_baselines(reader, files, cgroup);

    FileNode *node = &files->node;
    if (node->from_zero) {
        /* A cgroup that was made a moment ago is still empty, which says nothing of its interval. */
        files->deferred = EXCHANGE(node->sampled, 0);
        files->searched_ns -= SEARCH_PERIOD_NS;
    }
    /* A task that is already waiting will not be seen to wake. */
    follow(reader, files, files->read_ns + FOLLOW_NS);
    ValueSet pressure = reader->wanted & PRESSURE_VALUES;
    if (pressure & ~node->present && reader->access.mount->unified && file_node_has_gone(&reader->access, node)) {
        /* It had pressure, as every cgroup has, but went before that could be read. */
        node->present = node->uncertain = pressure;
    }
}

void file_reader_unwatch(FileReader *reader, CountedCgroup *cgroup)
{
    CgroupFiles *files = STEAL(cgroup->files);
    if (!files)
        return;
    remove_from_frame(files);
    files->cgroup = NULL;
    files->node.id = 0;
    files->follow_until_ns = 0;
    prune(reader, files);
}

/* A cgroup that lacks the cpu controller has no quota of its own, which is a true 0. */
static ValueSet values_with_columns(const FileReader *reader, const FileNode *node)
{
    ValueSet implied = node->present & VALUE_BIT(VALUE_CPU_THROTTLED) ? THROTTLING_VALUES : 0;
    return (node->present | implied) & reader->wanted;
}

void file_reader_declare_columns(FileReader *reader, CountedCgroup *cgroup, ColumnSet *columns)
{
    if (!cgroup->files)
        return;
    cgroup->files->declared = values_with_columns(reader, &cgroup->files->node);
    VALUES_FOREACH (value, cgroup->files->declared)
        columns_add(columns, reader->columns[value]);
}

static Tally take_growth(const FileReader *reader, FileNode *node, ValueId value)
{
    if (VALUE_BIT(value) & (PRESSURE_VALUES | THROTTLING_VALUES))
        return time_share_take(&node->unreported[value], reader->interval_us);
    uint64_t growth = EXCHANGE(node->unreported[value], 0);
    return (Tally){.count = growth, .value = growth, .measured = growth > 0};
}

/* Returns whether the next tick must read it: something is left over, or may have grown unseen. */
static bool report(FileReader *reader, CgroupFiles *files)
{
    FrameBuilder *builder = reader->context->builder;
    FileNode *node = &files->node;
    ValueSet without_column = values_with_columns(reader, node) & ~files->declared;
    ValueSet uncertain = EXCHANGE(node->uncertain, node->uncertain & without_column);
    bool left = without_column || node->quota.owed_us > 0;
    VALUES_FOREACH (value, COUNT_VALUES & ~without_column) {
        Tally tally = take_growth(reader, node, value);
        tally.missing |= (uncertain & VALUE_BIT(value)) != 0;
        if (files->declared & VALUE_BIT(value) && (tally.measured || tally.missing))
            builder_add_tally(builder, files->cgroup->target, reader->columns[value], &tally);
        left |= node->unreported[value] > 0 || tally.missing;
    }
    if (node->disks_used && files->declared & IO_VALUES)
        builder_add_exact(builder, files->cgroup->target, COLUMN_DISKS_USED, EXCHANGE(node->disks_used, 0));
    /* The first interval only aligns the sources, and its frame is dropped. */
    if (reader->tick == 1)
        return true;
    VALUES_FOREACH (value, node->sampled & files->declared)
        builder_add_exact(builder, files->cgroup->target, reader->columns[value], node->unreported[value]);
    node->sampled &= without_column;
    return left;
}

static bool has_stalled(const FileNode *node)
{
    VALUES_FOREACH (value, PRESSURE_VALUES)
        if (node->unreported[value] > 0)
            return true;
    return false;
}

static void end_interval(FileReader *reader, CgroupFiles *files)
{
    bool unseen = reader->sees_wakeups && !files->follow_until_ns && has_stalled(&files->node);
    bool left = report(reader, files);
    files->was_moving = EXCHANGE(files->node.moving, false);
    if (files->was_moving || left)
        follow(reader, files, reader->tick_ns + (unseen ? FOLLOW_UNSEEN_NS : FOLLOW_NS));
    if (files->follow_until_ns > reader->tick_ns)
        return;
    files->follow_until_ns = 0;
    remove_from_frame(files);
}

void file_reader_read(FileReader *reader, int64_t now_ns, bool everything)
{
    reader->tick++;
    reader->interval_us = (now_ns - EXCHANGE(reader->tick_ns, now_ns)) / NS_PER_US;
    CgroupFiles *root = map_get_named(&reader->by_path, "/"), *files;
    if (!root)
        return;
    block_cache_clear(&reader->access.devices);

    ARRAY_FOREACH (cgroup, reader->set->ran)
        if ((*cgroup)->files)
            follow(reader, (*cgroup)->files, now_ns + FOLLOW_NS);
    LIST_FOREACH (files, &reader->next_frame, of_frame)
        if (files->follow_until_ns || files->node.moving)
            read_counts(reader, files, 0);
    if (everything) {
        TAILQ_FOREACH (files, &reader->by_gauge_poll, by_gauge_poll)
            read_counts(reader, files, 0);
    } else if (!reader->sees_wakeups) {
        TAILQ_FOREACH (files, &reader->by_gauge_poll, by_gauge_poll)
            look_for_starvation(reader, files);
    }
    if (reader->access.io_is_measured) {
        read_io(reader, root);
        look_for_writeback(reader, root);
    }

    for (CgroupFiles *next = LIST_FIRST(&reader->next_frame); (files = next);) {
        next = LIST_NEXT(files, of_frame);
        end_interval(reader, files);
    }
}

/* Reads the gauges. Now and then it reads an idle cgroup's counts too, for what no tick could know of. */
static void poll_gauges(FileReader *reader, CgroupFiles *files, int64_t now_ns)
{
    FileNode *node = &files->node;
    TAILQ_REMOVE(&reader->by_gauge_poll, files, by_gauge_poll);
    TAILQ_INSERT_TAIL(&reader->by_gauge_poll, files, by_gauge_poll);
    if (files->cgroup && files->cgroup->gone_ns)
        return;
    if (files->read_in == reader->tick) {
        read_values(reader, files, node->present & GAUGE_VALUES, /* keep_open */ false);
        return;
    }
    files->polls = (files->polls + 1) % POLLS_PER_FULL_READ;
    bool reads_counts = files->polls == 0 || !reader->sees_all_cpus;
    ValueSet values = node->present & (reads_counts ? COUNT_VALUES | GAUGE_VALUES : GAUGE_VALUES);
    /* A stall on memory or I/O begins in a task that runs, which the hook cannot miss as it might a wake-up. */
    if (reader->sees_all_cpus)
        values &= ~PRESSURE_VALUES | CPU_PRESSURE_VALUES;
    if (files->polls == 0)
        values |= take_search(files, now_ns);
    read_values(reader, files, values, /* keep_open */ false);
    file_node_close(&reader->access, node);
    if (!reads_counts)
        return;
    files->read_ns = now_ns;
    if (!files->cgroup)
        node->quota.owed_us = 0;
}

void file_reader_sweep(FileReader *reader, int64_t deadline_ns, CountedList *changed)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    block_cache_clear(&reader->access.devices);
    if (now_ns - reader->io_checked_ns >= GAUGE_POLL_PERIOD_NS)
        check_io_is_measured(reader, now_ns);

    CpuSet counted = cgroup_counted_cpus(reader->context);
    reader->sees_all_cpus = reader->sees_wakeups && cpuset_equal(&counted, &reader->context->online);

    /* The polls are spread evenly over their period. */
    double seconds = (double)(now_ns - EXCHANGE(reader->polled_ns, now_ns)) / NS_PER_S;
    double rate = MIN((double)reader->count * NS_PER_S / GAUGE_POLL_PERIOD_NS, MAX_POLLS_PER_S);
    reader->polls_owed = MIN(reader->polls_owed + rate * seconds, (double)reader->count);
    while (reader->polls_owed >= 1 && clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        reader->polls_owed--;
        poll_gauges(reader, TAILQ_FIRST(&reader->by_gauge_poll), now_ns);
    }

    ARRAY_FOREACH (id, reader->changed) {
        CountedCgroup *cgroup = map_get(&reader->set->by_id, *id);
        if (cgroup && !cgroup->gone_ns && cgroup->files &&
            values_with_columns(reader, &cgroup->files->node) != cgroup->files->declared)
            ARRAY_PUSH(*changed, cgroup);
    }
    reader->changed.count = 0;
}
