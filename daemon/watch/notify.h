/* Keeps the tree current through inotify, where the hook does not. */
#pragma once

#include "watch/tree.h"

typedef struct CgroupNotifier CgroupNotifier;

/* Watches the cgroups that the tree has. Scan the tree afterwards, for what changed before that. */
CgroupNotifier *cgroup_notifier_new(CgroupTree *tree);
/* This can take tens of milliseconds. It does not touch the tree. */
void cgroup_notifier_free(CgroupNotifier *notifier);

/* Call it for each cgroup that the tree gains or loses. */
void cgroup_notifier_observe(CgroupNotifier *notifier, Cgroup *cgroup);
/* The errno with which inotify failed, or 0. After a failure, an update scans the tree if it has not for this long. */
int cgroup_notifier_failure(const CgroupNotifier *notifier);
#define NOTIFIER_SCAN_PERIOD_S 5

/* Readable when a cgroup has come or gone, or -1. */
int cgroup_notifier_fd(const CgroupNotifier *notifier);
void cgroup_notifier_update(CgroupNotifier *notifier, int64_t deadline_ns);
