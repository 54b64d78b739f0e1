/* Some processes and their descendants. Not every kernel lists a process's children, so this looks at each new pid. */
#pragma once

#include "client/pyreader/thread_files.h"
#include "lib/array.h"
#include "lib/map.h"

typedef ARRAY(pid_t) FamilyPids;

typedef struct {
    pid_t pid;
    ProcStat stat;
    bool newborn; /* It was found as it began. */
    /* The rest is the user's, and starts as zero. */
    int64_t began_ns; /* When it was found, or last seen to have executed a program. */
    int64_t next_check_ns;
    uint64_t offered; /* A hash of the last offer, or 0. */
    bool taken, refused;
    bool named_python, likely_python; /* By its program's name; by that or a library's. */
} FamilyMember;

typedef struct {
    int proc, last_pid_fd;
    pid_t last_pid;
    uint64_t earliest_start; /* In the units of ProcStat. */
    const char *mark;
    FamilyPids reapers, unseen;
    Map members; /* By pid. */
} ProcessFamily;

/* With `earlier_children`, the descendants that exist already belong too. `mark` is NAME=VALUE, which tells descendants
 * by their environment once their parent has exited; it is borrowed, and may be NULL. */
void family_open(ProcessFamily *family, const FamilyPids *roots, bool earlier_children, const char *mark);
/* Adds the new descendants, and returns whether there were any. */
bool family_grow(ProcessFamily *family);
void family_remove(ProcessFamily *family, pid_t pid);
void family_done(ProcessFamily *family);
