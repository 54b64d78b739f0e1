#include "profile/membership.h"

#include "collect/cgroup/selection.h"
#include "lib/ancestor.h"
#include "lib/file.h"

typedef struct {
    char *path; /* NULL if the cgroup could not be found. */
    bool decided, wanted;
} KnownCgroup;

struct Membership {
    Subscription *subscription; /* NULL without a cgroup tree. */
    CgroupSelection *selection; /* NULL if it wants all cgroups or none. */
    bool all, sees_machine_root;
    /* By id: those that were met since the last refresh, and in the period before that. */
    Map recent, older;
};

Membership *membership_new(const CollectSpec *spec)
{
    Membership *membership = xcalloc(1, sizeof(*membership));
    /* With --top-cgroups all are sampled, since the busiest are known only afterwards. */
    membership->all = spec->all_cgroups || spec->top_cgroups > 0;
    SCOPED(cgroup_list_done) CgroupList existing = {0};
    Error error;
    if (watcher_subscribe(&(WatchRequest){.level = WATCH_LOOKUPS}, &existing, &membership->subscription, &error) < 0)
        return membership;
    membership->sees_machine_root = cgroup_is_machine_root(existing.items[0]);
    if (membership->all || spec->cgroups.count == 0)
        return membership;
    /* The collector has checked the same names and reported any problem, so errors and notes are ignored here. */
    CollectSpec lenient_spec = *spec;
    lenient_spec.allow_missing = true;
    SCOPED(strings_done) Strings notes = {0};
    cgroup_selection_new(&lenient_spec, membership->subscription, &existing, &notes, &membership->selection, &error);
    return membership;
}

static void forget(Map *known)
{
    MAP_FOREACH (entry, known) {
        free(((KnownCgroup *)entry->value)->path);
        free(entry->value);
    }
    map_done(known);
}

void membership_free(Membership *membership)
{
    if (!membership)
        return;
    cgroup_selection_free(membership->selection);
    subscription_free(membership->subscription);
    forget(&membership->recent);
    forget(&membership->older);
    free(membership);
}

/* Its path is NULL if it is new. */
static KnownCgroup *remember(Membership *membership, uint64_t id)
{
    KnownCgroup *known = map_get(&membership->recent, id);
    if (known)
        return known;
    known = map_remove(&membership->older, id);
    if (!known)
        known = xcalloc(1, sizeof(*known));
    known->decided = false;
    map_put(&membership->recent, id, known);
    return known;
}

static KnownCgroup *find(Membership *membership, uint64_t id)
{
    if (!membership->subscription || id == 0)
        return NULL;
    KnownCgroup *known = map_get(&membership->recent, id);
    if (!known) {
        known = remember(membership, id);
        SCOPED(cgroup_unref) Cgroup *cgroup = known->path ? NULL : subscription_find_id(membership->subscription, id);
        if (cgroup)
            known->path = xstrdup(cgroup->path);
    }
    return known->path ? known : NULL;
}

uint64_t membership_of_thread(Membership *membership, pid_t tid)
{
    SCOPED(free) char *file = xasprintf("/proc/%d/cgroup", tid);
    SCOPED(free) char *text = NULL;
    if (!membership->subscription || file_read(AT_FDCWD, file, &text) < 0)
        return 0;
    const CgroupMount *mount = subscription_mount(membership->subscription);
    SCOPED(free) char *path = cgroup_path_of_task(mount, text);
    SCOPED(close) int directory = path ? cgroup_open(mount->root, path, 0) : -1;
    return directory < 0 ? 0 : cgroup_id_at(directory, ".");
}

const char *membership_path(Membership *membership, uint64_t id)
{
    const KnownCgroup *known = find(membership, id);
    return known ? known->path : NULL;
}

static bool is_selected(const Membership *membership, const char *path)
{
    SCOPED(cgroup_unref) Cgroup *cgroup = subscription_find_path(membership->subscription, path);
    SCOPED(cgroup_names_done)
    CgroupNames names = cgroup ? subscription_names(membership->subscription, cgroup) : cgroup_names_from_path(path);
    return cgroup_selection_has(membership->selection, path, &names);
}

static bool is_at_or_below_selected(const Membership *membership, const char *path)
{
    SCOPED(free) char *ancestor = xstrdup(path);
    do {
        if (is_selected(membership, ancestor))
            return true;
    } while (path_go_up(ancestor));
    return false;
}

bool membership_wants(Membership *membership, uint64_t id)
{
    KnownCgroup *known = membership->selection ? find(membership, id) : NULL;
    if (!known)
        return membership->all;
    if (!known->decided)
        known->wanted = is_at_or_below_selected(membership, known->path);
    known->decided = true;
    return known->wanted;
}

void membership_note(Membership *membership, uint64_t id, const char *path)
{
    /* The path is from the machine's root, which a pmud in a container may not see. */
    if (!membership->sees_machine_root || *path != '/')
        return;
    KnownCgroup *known = remember(membership, id);
    if (!known->path)
        known->path = xstrdup(path);
}

void membership_refresh(Membership *membership)
{
    forget(&membership->older);
    membership->older = EXCHANGE(membership->recent, (Map){0});
}
