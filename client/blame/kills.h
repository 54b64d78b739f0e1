/* The OOM kills of a window. */
#pragma once

#include "client/blame/timeline.h"

typedef struct {
    int64_t time_ns;
    char *cgroup;  /* NULL if only the machine counted it. */
    char *command; /* NULL, and the pid 0, if only their number is known. */
    int pid;
    size_t count;
} BlamedKill;

typedef ARRAY(BlamedKill) BlamedKills;

/* Reads those that the session has an entry for. */
int kills_load_entries(const TimelineRequest *request, BlamedKills *kills, Error *error);
/* Adds those that only oom.kills shows, if the timeline was asked for that signal. */
int kills_add_counted(const Timeline *timeline, BlamedKills *kills, Error *error);
void kills_done(BlamedKills *kills);
DEFINE_SCOPED_VALUE(BlamedKills, kills_done)

size_t kill_step(const Timeline *timeline, const BlamedKill *kill);
