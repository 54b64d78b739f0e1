/* What is known of the processes of one step, beside their values. */
#pragma once

#include "client/top/origin.h"
#include "client/top/track.h"

typedef struct {
    char *target;
    char *command;
    int pid;
    char *user, *end; /* Each text may be NULL. */
    char *program;    /* Its command line, or else its executable. */
    int parent;
    int64_t started_ns, ended_ns;
} ProcessDetail;

/* All zero is empty. */
typedef struct {
    Map by_target;
    int64_t since_ns, until_ns, length_ns; /* Of the step. */
} ProcessDetails;

/* An entry with only its target, command and pid for each process of the step. */
ProcessDetails process_details_prepare(const Step *step, int64_t step_ns);
bool process_details_are_of(const ProcessDetails *details, const Step *step);
/* Fills the entries in from a stored session. It prints the daemon's refusal as a note. */
void process_details_query(ProcessDetails *details, Client *client, const char *session);
/* For a session that is not stored: the users of those that still run, from /proc. */
void process_details_read_users(ProcessDetails *details);
void process_details_done(ProcessDetails *details);
DEFINE_SCOPED_VALUE(ProcessDetails, process_details_done)
