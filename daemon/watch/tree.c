#include "watch/tree.h"

#include "lib/clock.h"

#define KEEP_REMOVED_ID_NS NS_PER_S

Cgroup *cgroup_ref(Cgroup *cgroup)
{
    cgroup->references++;
    return cgroup;
}

void cgroup_unref(Cgroup *cgroup)
{
    while (cgroup && --cgroup->references == 0) {
        cgroup_names_done(&cgroup->names);
        runtime_names_done(&cgroup->runtime_names);
        free(cgroup->looked_up_label);
        free(cgroup->path);
        free(EXCHANGE(cgroup, cgroup->parent));
    }
}

static RuntimeNames resolve_from_tree(void *context, const RuntimeQuestion *question)
{
    const Cgroup *cgroup = context;
    for (size_t level = 0; level < question->levels_up; level++)
        cgroup = cgroup->parent;
    return runtime_names_copy(&cgroup->runtime_names);
}

bool cgroup_update_names(Cgroup *cgroup)
{
    SCOPED(cgroup_names_done) CgroupNames earlier = cgroup->names;
    cgroup->names = cgroup_names_compose(cgroup->path, resolve_from_tree, cgroup);
    return !cgroup_names_equal(&earlier, &cgroup->names);
}

void cgroup_list_done(CgroupList *list)
{
    ARRAY_FOREACH (cgroup, *list)
        cgroup_unref(*cgroup);
    free(list->items);
    *list = (CgroupList){0};
}

int cgroup_tree_new(CgroupTree **ret, Error *error)
{
    CgroupMount mount;
    int r = cgroup_mount_open(&mount, error);
    if (r < 0)
        return r;
    CgroupTree *tree = xcalloc(1, sizeof(*tree));
    tree->mount = mount;
    *ret = tree;
    return 0;
}

void cgroup_tree_free(CgroupTree *tree)
{
    if (!tree)
        return;
    MAP_FOREACH (entry, &tree->by_id)
        cgroup_unref(entry->value);
    MAP_FOREACH (entry, &tree->by_path)
        cgroup_unref(entry->value);
    map_done(&tree->by_id);
    map_done(&tree->by_path);
    free(tree->removed.items);
    cgroup_mount_done(&tree->mount);
    free(tree);
}

static void set_id(CgroupTree *tree, uint64_t id, Cgroup *cgroup)
{
    cgroup_ref(cgroup);
    cgroup_unref(map_get(&tree->by_id, id));
    map_put(&tree->by_id, id, cgroup);
}

static int64_t now_or_one(void)
{
    return MAX(clock_ns(CLOCK_MONOTONIC), 1);
}

static void remove_cgroup(CgroupTree *tree, Cgroup *cgroup)
{
    if (cgroup->gone_ns || !cgroup->parent)
        return;
    while (!LIST_EMPTY(&cgroup->children))
        remove_cgroup(tree, LIST_FIRST(&cgroup->children));
    LIST_REMOVE(cgroup, siblings);
    cgroup->parent->child_count--;
    map_remove_named(&tree->by_path, cgroup->path);
    cgroup->gone_ns = now_or_one();
    ARRAY_PUSH(tree->removed, (RemovedId){cgroup->id, cgroup->gone_ns});
    tree->observe(tree->observer, cgroup);
    cgroup_unref(cgroup);
}

/* Replaces any cgroup of the same path. */
static Cgroup *add_cgroup(CgroupTree *tree, Cgroup *parent, const char *name, uint64_t id, int64_t born_ns)
{
    Cgroup *cgroup = xcalloc(1, sizeof(*cgroup));
    cgroup->references = 1;
    cgroup->id = id;
    cgroup->born_ns = born_ns;
    cgroup->path = cgroup_path_join(parent ? parent->path : "/", name);

    Cgroup *replaced = map_get_named(&tree->by_path, cgroup->path);
    if (replaced)
        remove_cgroup(tree, replaced);
    if (parent) {
        cgroup->parent = cgroup_ref(parent);
        LIST_INSERT_HEAD(&parent->children, cgroup, siblings);
        parent->child_count++;
    }
    cgroup_update_names(cgroup);
    map_put_named(&tree->by_path, cgroup->path, cgroup);
    set_id(tree, id, cgroup);
    tree->observe(tree->observer, cgroup);
    return cgroup;
}

static Cgroup *find_child(const CgroupTree *tree, const Cgroup *parent, const char *name)
{
    SCOPED(free) char *path = cgroup_path_join(parent->path, name);
    return map_get_named(&tree->by_path, path);
}

void cgroup_tree_add_made(CgroupTree *tree, uint64_t parent_id, uint64_t id, const char *name)
{
    Cgroup *parent = map_get(&tree->by_id, parent_id);
    if (!parent || map_get(&tree->by_id, id))
        return;
    /* Ids only grow. */
    const Cgroup *same_name = find_child(tree, parent, name);
    if (parent->id == parent_id && !parent->gone_ns && (!same_name || same_name->id < id))
        add_cgroup(tree, parent, name, id, now_or_one());
    else
        set_id(tree, id, parent);
}

void cgroup_tree_add_nameless(CgroupTree *tree, uint64_t parent_id, uint64_t id)
{
    Cgroup *parent = map_get(&tree->by_id, parent_id);
    if (parent && !map_get(&tree->by_id, id))
        set_id(tree, id, parent);
}

void cgroup_tree_remove_id(CgroupTree *tree, uint64_t id)
{
    Cgroup *cgroup = map_get(&tree->by_id, id);
    if (cgroup && cgroup->id == id)
        remove_cgroup(tree, cgroup);
    else if (cgroup)
        ARRAY_PUSH(tree->removed, (RemovedId){id, now_or_one()});
}

void cgroup_tree_expire_ids(CgroupTree *tree, int64_t counted_until_ns)
{
    size_t expired = 0;
    for (; expired < tree->removed.count; expired++) {
        RemovedId removed = tree->removed.items[expired];
        if (counted_until_ns - removed.gone_ns < KEEP_REMOVED_ID_NS)
            break;
        /* A file system other than cgroupfs may have given the number to a new directory. */
        const Cgroup *cgroup = map_get(&tree->by_id, removed.id);
        if (cgroup && (cgroup->gone_ns || cgroup->id != removed.id))
            cgroup_unref(map_remove(&tree->by_id, removed.id));
    }
    tree->removed.count -= expired;
    if (expired > 0)
        memmove(tree->removed.items, tree->removed.items + expired, tree->removed.count * sizeof(RemovedId));
}

static void scan_below(CgroupTree *tree, Cgroup *cgroup, int64_t born_ns)
{
    SCOPED(strings_done) Strings names = {0};
    SCOPED(close) int directory = cgroup_open(tree->mount.root, cgroup->path, cgroup->id);
    if (directory < 0 || cgroup_list_children(directory, &names) < 0)
        return;

    for (Cgroup *child = LIST_FIRST(&cgroup->children), *next; child; child = next) {
        next = LIST_NEXT(child, siblings);
        if (cgroup_id_at(directory, strrchr(child->path, '/') + 1) != child->id)
            remove_cgroup(tree, child);
    }
    ARRAY_FOREACH (name, names) {
        uint64_t id = find_child(tree, cgroup, *name) ? 0 : cgroup_id_at(directory, *name);
        if (id != 0)
            add_cgroup(tree, cgroup, *name, id, born_ns);
    }
    /* So that a deep tree takes no more descriptors than a flat one. */
    close(STEAL_FD(directory));
    for (Cgroup *child = LIST_FIRST(&cgroup->children); child; child = LIST_NEXT(child, siblings))
        scan_below(tree, child, born_ns);
}

void cgroup_tree_scan(CgroupTree *tree)
{
    if (!tree->root)
        tree->root = add_cgroup(tree, NULL, "", cgroup_id_at(tree->mount.root, "."), /* born_ns */ 0);
    scan_below(tree, tree->root, /* born_ns */ 0);
}

void cgroup_tree_scan_child(CgroupTree *tree, Cgroup *parent, const char *name, int64_t born_ns)
{
    SCOPED(close) int directory = cgroup_open(tree->mount.root, parent->path, parent->id);
    if (directory < 0 && directory != -ENOENT)
        return;
    uint64_t id = directory < 0 ? 0 : cgroup_id_at(directory, name);
    Cgroup *known = find_child(tree, parent, name);
    if (known && known->id == id)
        return;
    if (known)
        remove_cgroup(tree, known);
    if (id != 0)
        scan_below(tree, add_cgroup(tree, parent, name, id, born_ns), born_ns);
}

static void list_below(Cgroup *cgroup, CgroupList *list)
{
    ARRAY_PUSH(*list, cgroup_ref(cgroup));
    for (Cgroup *child = LIST_FIRST(&cgroup->children); child; child = LIST_NEXT(child, siblings))
        list_below(child, list);
}

void cgroup_tree_list(const CgroupTree *tree, CgroupList *list)
{
    if (tree->root)
        list_below(tree->root, list);
}
