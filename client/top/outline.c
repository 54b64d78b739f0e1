#include "client/top/outline.h"

#include "client/top/own_use.h"
#include "lib/ancestor.h"
#include "lib/text.h"

#define MAX_DRAWN_DEPTH 63
#define MIN_OWN_CPUS 0.005
/* The parts of a cgroup's CPU time are read at slightly different times, so they need only come this close to it. */
#define MIN_ACCOUNTED_SHARE 0.95

typedef struct OutlineNode {
    const TrackRow *row;
    TrackCell key;
    bool own, kept;
    struct OutlineNode *parent, *first_child, *next;
} OutlineNode;

/* What has no number comes last in both directions. */
static int compare_nodes(const void *left, const void *right, void *context)
{
    const OutlineNode *a = left, *b = right;
    const Arrangement *arrangement = context;
    int direction = arrangement->reversed ? -1 : 1;
    if (track_cell_has_number(a->key) != track_cell_has_number(b->key))
        return track_cell_has_number(a->key) ? -1 : 1;
    if (track_cell_has_number(a->key) && a->key.number != b->key.number)
        return a->key.number > b->key.number ? -direction : direction;
    if (a->row == b->row)
        return a->own - b->own;
    const char *command = a->row->subject->task.command;
    int order = command ? strverscmp(command, b->row->subject->task.command) : 0;
    if (order != 0)
        return order * (arrangement->sort ? 1 : direction);
    return strverscmp(a->row->subject->name, b->row->subject->name) * (arrangement->sort ? 1 : direction);
}

static void find_parents(OutlineNode *nodes, size_t count)
{
    SCOPED(map_done) Map by_path = {0};
    for (OutlineNode *node = nodes; node < nodes + count; node++)
        if (!node->own)
            map_put_named(&by_path, node->row->subject->name, node);
    for (OutlineNode *node = nodes; node < nodes + count; node++) {
        const char *path = node->row->subject->name;
        node->parent = node->own ? map_get_named(&by_path, path) : ancestor_find(&by_path, path);
    }
}

static bool matches(const Subject *subject, const char *text)
{
    return strcasestr(subject->name, text) || (subject->label && strcasestr(subject->label, text));
}

static const char *short_name(const OutlineNode *node)
{
    const Subject *subject = node->row->subject;
    if (subject->task.command)
        return subject->task.command;
    if (node->own && node->parent)
        return "";
    return subject->label ?: subject->name + (node->parent ? strlen(node->parent->row->subject->name) + 1 : 0);
}

static void add_siblings(Outline *outline, const OutlineNode *node, const OutlineEntry *above,
                         const Arrangement *arrangement)
{
    for (; node; node = node->next) {
        OutlineEntry entry = {node->row, short_name(node), .depth = above ? MIN(above->depth + 1, MAX_DRAWN_DEPTH) : 0,
                              .has_children = node->first_child, .own = node->own};
        entry.continuing = (above ? above->continuing : 0) | (uint64_t)(node->next != NULL) << entry.depth;
        entry.folded = entry.has_children && !*arrangement->filter &&
                       strings_contain(arrangement->folded, node->row->subject->name);
        ARRAY_PUSH(*outline, entry);
        if (!entry.folded)
            add_siblings(outline, node->first_child, &entry, arrangement);
    }
}

/* The rows right below a cgroup. */
typedef struct {
    size_t count;
    double total; /* In the column that is sorted by. */
} Children;

static bool is_selected(const Arrangement *arrangement, const char *cgroup)
{
    if (!arrangement->cgroups)
        return true;
    SCOPED(free) char *path = xstrdup(cgroup);
    for (bool more = true; more; more = path_go_up(path))
        if (strings_contain(arrangement->cgroups, path))
            return true;
    return false;
}

static TrackCell read_key(const Measure *sort, const Step *step, const TrackRow *row)
{
    return sort ? measure_read(sort, step, row) : (TrackCell){0};
}

/* One for each row. */
static Children *sum_children(const Step *step, const Measure *sort)
{
    Children *all = xcalloc(step->rows.count + 1, sizeof(Children));
    SCOPED(map_done) Map by_path = {0};
    ARRAY_FOREACH (row, step->rows)
        map_put_named(&by_path, row->subject->name, &all[row - step->rows.items]);
    ARRAY_FOREACH (row, step->rows) {
        Children *siblings = ancestor_find(&by_path, row->subject->name);
        if (!siblings)
            continue;
        siblings->count++;
        siblings->total += read_key(sort, step, row).number;
    }
    return all;
}

/* `nodes` has room for two a row. Returns how many there are. */
static size_t list_nodes(const Track *track, const Step *step, const Arrangement *arrangement, OutlineNode *nodes)
{
    const Measure *sort = arrangement->sort;
    Measure own_sort = sort ? own_use_measure(track, sort) : (Measure){.series = SIZE_MAX};
    bool ranks_cpu_time = !arrangement->tree && sort && own_use_fits(sort);
    SCOPED(free) Children *all_children = sum_children(step, sort);
    size_t count = 0;
    ARRAY_FOREACH (row, step->rows) {
        if (track->scope == SCOPE_CGROUP && !is_selected(arrangement, row->subject->name))
            continue;
        const Children *children = &all_children[row - step->rows.items];
        OutlineNode whole = {row, .key = read_key(sort, step, row)};
        OutlineNode own = {row, .key = read_key(&own_sort, step, row), .own = true};
        TrackCell own_cpus = own_use_cpus(track, step, row);
        bool root = text_equal(row->subject->name, "/");
        if (root ? own_cpus.present : children->count > 0 && own_cpus.number >= MIN_OWN_CPUS)
            nodes[count++] = own;
        /* The root has no row, as the machine's line shows the same. A list by CPU time also leaves out a parent that
         * other rows add up to, since it would outrank them. */
        bool repeats_others = ranks_cpu_time && children->count > 0 && track_cell_has_number(own.key) &&
                              own.key.number + children->total >= MIN_ACCOUNTED_SHARE * whole.key.number;
        if (root ? step->rows.count == 1 : !repeats_others)
            nodes[count++] = whole;
    }
    return count;
}

static bool is_opened(const Opened *opened, const TaskNameParts *task)
{
    if (opened->command)
        return text_equal(task->cgroup, opened->command_cgroup) && text_equal(task->command, opened->command);
    if (!opened->cgroup)
        return true;
    return opened->own ? text_equal(task->cgroup, opened->cgroup) : task_name_is_within(task, opened->cgroup);
}

static size_t list_tasks(const Step *step, const Arrangement *arrangement, OutlineNode *nodes)
{
    size_t count = 0;
    ARRAY_FOREACH (row, step->rows)
        if (is_opened(arrangement->opened, &row->subject->task) && is_selected(arrangement, row->subject->task.cgroup))
            nodes[count++] = (OutlineNode){row, .key = read_key(arrangement->sort, step, row)};
    return count;
}

Outline outline_make(const Track *track, const Step *step, const Arrangement *arrangement)
{
    assert(arrangement->filter && arrangement->folded);
    SCOPED(free) OutlineNode *nodes = xcalloc(2 * step->rows.count + 1, sizeof(OutlineNode));
    size_t count = scope_is_in_cgroup(track->scope) ? list_tasks(step, arrangement, nodes)
                                                    : list_nodes(track, step, arrangement, nodes);
    qsort_r(nodes, count, sizeof(OutlineNode), compare_nodes, (void *)arrangement);
    if (arrangement->tree)
        find_parents(nodes, count);

    for (size_t i = 0; i < count; i++)
        if (matches(nodes[i].row->subject, arrangement->filter))
            for (OutlineNode *node = &nodes[i]; node && !node->kept; node = node->parent)
                node->kept = true;
    OutlineNode *first_root = NULL;
    for (size_t i = count; i-- > 0;) {
        OutlineNode **first = nodes[i].parent ? &nodes[i].parent->first_child : &first_root;
        if (nodes[i].kept)
            nodes[i].next = EXCHANGE(*first, &nodes[i]);
    }
    Outline outline = {0};
    add_siblings(&outline, first_root, NULL, arrangement);
    return outline;
}

void outline_done(Outline *outline)
{
    free(outline->items);
}
