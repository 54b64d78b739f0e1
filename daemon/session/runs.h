/* The runs of one command: its repeats, and for an exact measurement the passes that each repeat takes. A pass counts
 * the hardware events that fit the counters together, and every software event. */
#pragma once

#include "collect/collector.h"
#include "session/spec.h"

typedef struct CommandRuns CommandRuns;

/* Borrows all but the request. `collector` is paused, and counts the whole plan. */
CommandRuns *command_runs_new(const CommandRequest *request, const CollectSpec *spec, const Host *host,
                              const Choice *choice, Collector *collector, Strings *notes);
void command_runs_free(CommandRuns *runs);

/* Whether the command is to run more than once. */
bool command_runs_are_several(const CommandRuns *runs);

/* Readies the next run for a child that has yet to execute the command. Its collector is good until command_runs_end().
 */
int command_runs_begin(CommandRuns *runs, pid_t pid, Collector **ret, Error *error);

typedef struct {
    bool kept;
    unsigned pass;     /* From 1. */
    int64_t shared_ns; /* SHARED_EVENT, or -1. */
    size_t runs_left;
    const char *failure; /* What pmud found wrong with a run that its caller took for sound, or NULL. */
} RunOutcome;

/* Call after the run's last frame has been added. */
RunOutcome command_runs_end(CommandRuns *runs);

/* Takes a frame of the present run over. Those of an exact run are held back until it is known to be unscaled. */
void command_runs_add_frame(CommandRuns *runs, Frame *frame);
/* The next frame to store, or NULL, and whether it is the first of its layout. */
Frame *command_runs_take_frame(CommandRuns *runs, bool *ret_new_layout);

/* A phase of the present run that is narrowed to one process. It ends with the run at the latest. */
int command_runs_begin_side_phase(CommandRuns *runs, const char *label, pid_t pid, Error *error);
void command_runs_end_side_phase(CommandRuns *runs, const char *label);
