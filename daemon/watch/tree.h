/* Every cgroup of the machine. The watcher has the only tree, and its lock guards all that is not constant here. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "host/cgroup.h"
#include "lib/map.h"
#include "model/cgroup_names.h"

typedef struct Cgroup Cgroup;
typedef ARRAY(Cgroup *) CgroupList;

struct Cgroup {
    /* Whoever holds a reference may read these at any time. */
    atomic_uint references;
    uint64_t id;
    char *path;
    Cgroup *parent;          /* It holds a reference. NULL for the root. */
    int64_t born_ns;         /* When it was seen to be made, or 0 if a scan found it. */
    _Atomic int64_t gone_ns; /* When its removal was noticed, or 0. */
    atomic_uint child_count;

    LIST_HEAD(, Cgroup) children; /* Those that still exist. */
    LIST_ENTRY(Cgroup) siblings;
    RuntimeNames runtime_names; /* What its own runtime calls it. */
    CgroupNames names;          /* From those, its ancestors' and its path. */
    char *looked_up_label;      /* Belongs to the name worker's thread. */
    int notify_watch;           /* Belongs to notify.c. */
};

Cgroup *cgroup_ref(Cgroup *cgroup);
void cgroup_unref(Cgroup *cgroup);
DEFINE_SCOPED(Cgroup, cgroup_unref)
/* Composes its names again, after its or an ancestor's `runtime_names` have changed. Returns whether they differ. */
bool cgroup_update_names(Cgroup *cgroup);
/* For a list that holds a reference to each. */
void cgroup_list_done(CgroupList *list);
DEFINE_SCOPED_VALUE(CgroupList, cgroup_list_done)

/* The root of a mount is another cgroup in a container. */
static inline bool cgroup_is_machine_root(const Cgroup *cgroup)
{
    return cgroup->id == 1;
}

typedef struct {
    uint64_t id;
    int64_t gone_ns;
} RemovedId;

typedef struct {
    CgroupMount mount;
    Cgroup *root;
    Map by_path; /* Those that exist. */
    /* Each entry holds a reference. The id of a removed cgroup stays for a second, since a task is charged once more
     * when it leaves the CPU for good. An id may also stand for an ancestor: see cgroup_tree_add_nameless(). */
    Map by_id;
    ARRAY(RemovedId) removed; /* Oldest first. */

    /* Told of a cgroup before its children are listed, and when it goes. A child goes before its parent. */
    void (*observe)(void *observer, Cgroup *cgroup);
    void *observer;
} CgroupTree;

/* It is empty until the first scan. */
int cgroup_tree_new(CgroupTree **ret, Error *error);
void cgroup_tree_free(CgroupTree *tree);

/* Brings the whole tree up to date from the file system. */
void cgroup_tree_scan(CgroupTree *tree);
/* The same for one child, which may be new, gone or replaced. `born_ns` goes to each cgroup that is new. */
void cgroup_tree_scan_child(CgroupTree *tree, Cgroup *parent, const char *name, int64_t born_ns);

/* For the kernel's notice that a cgroup was made. It does nothing if a scan has found that one, or a later one. */
void cgroup_tree_add_made(CgroupTree *tree, uint64_t parent_id, uint64_t id, const char *name);
/* The same where the notice has no name. Until a scan finds the cgroup, its id stands for its parent. */
void cgroup_tree_add_nameless(CgroupTree *tree, uint64_t parent_id, uint64_t id);
/* With its descendants. */
void cgroup_tree_remove_id(CgroupTree *tree, uint64_t id);
/* Forgets the ids of cgroups that went at least a second before this time. */
void cgroup_tree_expire_ids(CgroupTree *tree, int64_t counted_until_ns);

/* Adds a reference to every cgroup that exists, each before its children. */
void cgroup_tree_list(const CgroupTree *tree, CgroupList *list);
