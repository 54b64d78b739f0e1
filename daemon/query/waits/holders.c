/* A stream of jobs, each in a cgroup of its own, is one culprit: their parent. So a cgroup that is new, and was not
 * there for most of the episode, is joined under its nearest ancestor that has such cgroups in several of its children.
 * One that did a good part of that group's harm by itself keeps its name. */
#include "query/waits/holders.h"

#include "lib/ancestor.h"
#include "lib/text.h"

#define MIN_BRANCHES 3
#define MIN_SHARE_FOR_OWN_NAME 0.25
/* With fewer bins there is no telling how long a holder lasted. */
#define MIN_BINS_TO_LAST 3

static void holder_free(WaitHolder *holder)
{
    free(holder->key);
    free(holder->label);
    free(holder);
}

static WaitHolder *find_or_add(WaitHolders *holders, WaitCause cause, HolderRole role, const char *path,
                               const char *command)
{
    char key[MAX_CGROUP_OR_NAME_BYTES + 128];
    int length = snprintf(key, sizeof(key), "%c%c%s\n%s", '0' + cause, role == HOLDER_BELOW ? '/' : '=', path, command);
    WaitHolder *holder = map_get_named(&holders->by_key, key);
    if (holder)
        return holder;
    /* The key is followed by the path, and ends in the command. */
    size_t size = MIN((size_t)length, sizeof(key) - 1) + 1;
    holder = xmemdup(&(WaitHolder){.cause = cause, .role = role}, sizeof(*holder));
    holder->key = xcalloc(size + strlen(path) + strlen(command) + 2, 1);
    memcpy(holder->key, key, size);
    holder->path = strcpy(holder->key + size, path);
    holder->command = strcpy(holder->key + size + strlen(path) + 1, command);
    map_put_named(&holders->by_key, holder->key, holder);
    ARRAY_PUSH(holders->list, holder);
    return holder;
}

void wait_holders_add(WaitHolders *holders, const WaitTarget *target, WaitCause cause, size_t bin, double seconds,
                      const double *bin_seconds)
{
    if (holders->list.count >= MAX_HOLDERS_OF_EPISODE)
        wait_holders_rank(holders, bin_seconds, MAX_HOLDERS_OF_EPISODE / 2);
    const WaitName *name = &target->name;
    WaitHolder *holder = find_or_add(holders, cause, name->role, name->holder, name->command);
    holder->role = name->role;
    holder->counted |= target->target->key != 0;
    if (target->target->label && !text_equal(holder->label, target->target->label))
        free(EXCHANGE(holder->label, xstrdup(target->target->label)));
    holder->bins[bin] += (float)seconds;
    holder->seconds += bin >= BINS_BEFORE ? seconds : 0;
}

/* Joining. */

typedef struct {
    size_t branches; /* Its children in or below which there is a passing holder. */
    double seconds;  /* Of the passing holders in and below it. */
    char path[];
} HolderBranch;

static bool is_passing(const WaitHolder *holder, const double *bin_seconds)
{
    size_t bins = 0, present = 0;
    for (size_t bin = BINS_BEFORE; bin < BINS; bin++) {
        bins += bin_seconds[bin] > 0;
        present += holder->bins[bin] > 0;
    }
    return holder->cause == WAIT_CGROUP && holder->role == HOLDER_NEW &&
           (bins < MIN_BINS_TO_LAST || 2 * present <= bins);
}

/* `branches` is how many this adds to the path itself. */
static void add_branch(Map *tree, const char *path, size_t branches, double seconds)
{
    SCOPED(free) char *above = xstrdup(path);
    do {
        HolderBranch *branch = map_get_named(tree, above);
        bool is_new = !branch;
        if (is_new) {
            branch = xcalloc(1, sizeof(*branch) + strlen(above) + 1);
            map_put_named(tree, strcpy(branch->path, above), branch);
        }
        branch->branches += EXCHANGE(branches, is_new);
        branch->seconds += seconds;
    } while (path_go_up(above));
}

/* NULL if it keeps its own name. */
static const HolderBranch *group_of(const Map *tree, const WaitHolder *holder)
{
    const HolderBranch *own = map_get_named(tree, holder->path), *group = own;
    do
        group = ancestor_find(tree, group->path);
    while (group && group->branches < MIN_BRANCHES);
    return group && own->seconds < MIN_SHARE_FOR_OWN_NAME * group->seconds ? group : NULL;
}

static void join_passing(WaitHolders *holders, const double *bin_seconds)
{
    SCOPED(map_done) Map tree = {0};
    ARRAY_FOREACH (holder, holders->list) {
        if (is_passing(*holder, bin_seconds))
            add_branch(&tree, (*holder)->path, 0, (*holder)->seconds);
        else if ((*holder)->role == HOLDER_BELOW)
            add_branch(&tree, (*holder)->path, MIN_BRANCHES - 1, (*holder)->seconds);
    }
    for (size_t i = holders->list.count; i-- > 0;) {
        WaitHolder *holder = holders->list.items[i];
        const HolderBranch *group = is_passing(holder, bin_seconds) ? group_of(&tree, holder) : NULL;
        if (!group)
            continue;
        WaitHolder *sum = find_or_add(holders, WAIT_CGROUP, HOLDER_BELOW, group->path, holder->command);
        sum->seconds += EXCHANGE(holder->seconds, 0);
        for (size_t bin = 0; bin < BINS; bin++)
            sum->bins[bin] += EXCHANGE(holder->bins[bin], 0);
    }
    MAP_FOREACH (entry, &tree)
        free(entry->value);
}

static int compare_holders(const void *left, const void *right)
{
    const WaitHolder *a = *(WaitHolder *const *)left, *b = *(WaitHolder *const *)right;
    return ORDER(b->seconds, a->seconds) ?: strcmp(a->key, b->key);
}

void wait_holders_rank(WaitHolders *holders, const double *bin_seconds, size_t most)
{
    if (holders->list.count == 0)
        return;
    join_passing(holders, bin_seconds);
    qsort(holders->list.items, holders->list.count, sizeof(WaitHolder *), compare_holders);
    while (holders->list.count > most) {
        WaitHolder *last = holders->list.items[--holders->list.count];
        map_remove_named(&holders->by_key, last->key);
        holder_free(last);
    }
}

void wait_holders_done(WaitHolders *holders)
{
    ARRAY_FOREACH (holder, holders->list)
        holder_free(*holder);
    free(holders->list.items);
    map_done(&holders->by_key);
}
