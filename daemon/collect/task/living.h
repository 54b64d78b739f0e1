/* The machine's living processes and their resident memory. Those that ran are read at each tick, and the others in
 * turn, a few at a time. */
#pragma once

#include "collect/task/activity.h"

/* The living processes of one name in one cgroup. */
typedef struct {
    TaskId id;
    uint64_t resident_bytes; /* The sum of their last readings. */
    uint32_t processes;
    uint32_t unread; /* How many have had no reading. */
} LivingCommand;

typedef struct LivingProcess {
    TaskId id;       /* The latest. It holds a reference to the cgroup. */
    int64_t seen_ns; /* As in TaskActivity, and so are the next four. */
    uint32_t end;
    bool described;
    pid_t parent;
    uid_t uid;
    int64_t ended_ns;

    int memory_fd; /* Kept open while it is active, or -1. */
    bool has_reading;
    uint64_t resident_bytes;
    uint64_t resident_change; /* At the last reading, up or down. */
    uint64_t read_in;         /* The interval of that reading. */
    uint64_t active_in;
    uint64_t folded; /* The hash of an id under which some of its work went into "(other)", or 0. */

    LivingCommand *command; /* NULL once it has ended. */
    TAILQ_ENTRY(LivingProcess) by_reading;
} LivingProcess;

typedef struct Living Living;

/* Without `reads_memory` it never looks in /proc. */
Living *living_new(bool reads_memory);
void living_free(Living *living);

/* Begins an interval with its merged activities. It adds an empty one for each large process that it reads, though
 * that did not run, and returns whether there were any. */
bool living_update(Living *living, TaskActivities *activities, int64_t now_ns);
/* The same for processes that were there before the first interval. */
void living_add_existing(Living *living, const TaskActivities *existing);

/* A process is still found in the interval of its end. Both return NULL if there is none. */
LivingProcess *living_find_process(const Living *living, const TaskId *id);
const LivingCommand *living_find_command(const Living *living, const TaskId *id);
/* Whether its memory was read in this interval. */
bool living_was_read(const Living *living, const LivingProcess *process);
