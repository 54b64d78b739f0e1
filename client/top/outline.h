/* The rows of a step in the order of the screen: filtered, sorted and, for cgroups, as a tree. */
#pragma once

#include "client/top/measures.h"

/* Which commands and processes the user has opened. All zero is the whole machine's. */
typedef struct {
    char *cgroup; /* With those below it, unless `own` is set. */
    bool own;
    char *command, *command_cgroup; /* One of its commands, for the processes of just that. */
} Opened;

typedef struct {
    const Measure *sort; /* Highest first. NULL sorts by name. */
    bool reversed, tree;
    const char *filter;    /* A tree also keeps the ancestors of what matches. */
    const Strings *folded; /* Paths whose descendants are hidden, unless there is a filter. */
    const Opened *opened;
    const Strings *cgroups; /* Optional: only these paths, and what is below them. */
} Arrangement;

typedef struct {
    const TrackRow *row;
    const char *name; /* Its label, or its path below its parent's. Empty for own use right below its cgroup. */
    int depth;
    uint64_t continuing; /* A bit for each depth, its own included, at which a sibling is still to come. */
    bool has_children, folded;
    bool own; /* It stands for the cgroup's own tasks, without its children. */
} OutlineEntry;

typedef ARRAY(OutlineEntry) Outline;

Outline outline_make(const Track *track, const Step *step, const Arrangement *arrangement);
void outline_done(Outline *outline);
DEFINE_SCOPED_VALUE(Outline, outline_done)
