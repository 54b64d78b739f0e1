/* The things that are measured, and the list of those that one frame covers. */
#pragma once

#include <sys/types.h>

#include "model/kinds.h"
#include "model/layout.h"

/* Where a CPU is in the machine. */
typedef struct {
    int cpu, core, die, socket, node;
} CpuPlace;

typedef struct {
    uint64_t words[LAYOUT_MAX_COLUMNS / 64];
} ColumnSet;

static inline void columns_add(ColumnSet *set, size_t column)
{
    set->words[column / 64] |= UINT64_C(1) << (column % 64);
}

static inline bool columns_have(const ColumnSet *set, size_t column)
{
    return set->words[column / 64] >> (column % 64) & 1;
}

static inline bool columns_overlap(const ColumnSet *a, const ColumnSet *b)
{
    for (size_t i = 0; i < LENGTH_OF(a->words); i++)
        if (a->words[i] & b->words[i])
            return true;
    return false;
}

/* Shared between threads, and constant once a frame refers to it. Queries join the targets of one kind and name into
 * one series. */
typedef struct {
    atomic_uint references;
    /* Unique within its layout. A target that leaves the roster and returns, as after a pause, has the same id. */
    uint32_t id;
    TargetKind kind;
    /* Tells it from others of its kind until the machine reboots, even from those of the same name: a cgroup's id, or a
     * process's number and start time. */
    uint64_t key;
    uint64_t parent; /* The key of its parent, which need not be measured itself, or 0. KindInfo has its kind. */
    char *name;      /* UTF-8: "all", a CPU or pid number, PMU@CPU, or a cgroup's path with a leading slash. */
    char *label;     /* For people: a unit, a container, a command. May be NULL. */
    Strings aliases; /* Further names that --cgroup accepts: a container's id, its pod. */
    /* A JSON object, or NULL. A process has the optional members of the varlink type Process. A command or process
     * whose own name holds a colon has that name as `command`. `command_line` is only for root and the user
     * `command_line_uid`, so details must reach no caller but through views/processes.c. */
    char *details;
    CpuPlace place;    /* If its kind has a place. */
    bool intermittent; /* It may do work in frames that leave it out, as with --top-cgroups. */
    ColumnSet columns; /* Those that are measured for it. */
} Target;

Target *target_new(TargetKind kind, const char *name);
/* A copy that can still be changed. */
Target *target_copy(const Target *target);
Target *target_ref(Target *target);
void target_unref(Target *target);
DEFINE_SCOPED(Target, target_unref)

/* The parts of a command's or process's name. */
typedef struct {
    char *cgroup; /* It owns the next one too. */
    const char *command;
    pid_t pid; /* 0 for a command, and for the row of the others. */
} TaskName;

#define OTHER_TASKS "(other)"

TaskName task_name_of(const Target *target);

static inline void task_name_done(TaskName *name)
{
    free(name->cgroup);
}

DEFINE_SCOPED_VALUE(TaskName, task_name_done)

/* Constant too. Frames share one roster until a target comes, goes or changes, so compare addresses, and hold a
 * reference to the one that you compare with. */
typedef struct {
    atomic_uint references;
    size_t count;
    Target *targets[]; /* By rising id. */
} Roster;

/* Takes its own reference to each target. */
Roster *roster_new(Target *const *targets, size_t count);
Roster *roster_ref(Roster *roster);
void roster_unref(Roster *roster);
DEFINE_SCOPED(Roster, roster_unref)
