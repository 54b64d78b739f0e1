/* Notices that a container may have been renamed, by watching the folder of the file that has its name. It reads
 * nothing while those files stay as they are. For one thread, which it blocks for as long as a file system does. */
#pragma once

#include "host/runtime_names.h"
#include "watch/tree.h"

typedef struct RenameWatch RenameWatch;

RenameWatch *rename_watch_new(void);
void rename_watch_free(RenameWatch *watch);

/* Follows the cgroup until it is gone or reported, if its container can be renamed. It takes the answer's file over. */
void rename_watch_add(RenameWatch *watch, Cgroup *cgroup, RuntimeAnswer *answer);
/* Adds a reference to each cgroup that is to be looked up again. Returns the time for the next call, on the clock of
 * `now_ns`. */
int64_t rename_watch_check(RenameWatch *watch, int64_t now_ns, CgroupList *changed);
/* Readable when a check is needed sooner, or -1. */
int rename_watch_fd(const RenameWatch *watch);
