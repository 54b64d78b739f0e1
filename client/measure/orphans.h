/* The processes that a command leaves behind. pmuctl is their subreaper, so they become its children. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/array.h"

/* The children that pmuctl had before the present run: a private pmud, and what earlier runs have left. */
typedef ARRAY(pid_t) ChildList;

/* Call it before each run. */
void orphans_begin_run(ChildList *earlier);
/* Call it for each child that has been waited for. Returns whether that was of the present run. */
bool orphans_note_exit(ChildList *earlier, pid_t pid);
/* Once the command has been waited for: whether some of its descendants live on. It waits for those that are dying. */
bool orphans_remain(const ChildList *earlier);
/* Ends them all. */
void orphans_kill(const ChildList *earlier);
