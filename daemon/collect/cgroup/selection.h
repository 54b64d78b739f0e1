/* Which cgroups a session's --cgroup arguments and --all-cgroups mean. */
#pragma once

#include "collect/spec.h"
#include "watch/watcher.h"

typedef struct CgroupSelection CgroupSelection;

/* Checks the arguments against the existing cgroups: ERROR_UNKNOWN_NAME for one that means nothing, ERROR_USAGE for a
 * name that means several. For a glob, and with allow_missing, these are only notes. */
int cgroup_selection_new(const CollectSpec *spec, Subscription *subscription, const CgroupList *existing,
                         Strings *notes, CgroupSelection **ret, Error *error);
void cgroup_selection_free(CgroupSelection *selection);
DEFINE_SCOPED(CgroupSelection, cgroup_selection_free)

bool cgroup_selection_has(const CgroupSelection *selection, const char *path, const CgroupNames *names);
