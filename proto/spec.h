/* What a new session measures, as the options of pmuctl and the sessions of pmud.conf both say it. */
#pragma once

#include "lib/option.h"

/* Among the events of a profile, either asks for each thread's states and sleeps. */
#define SWITCH_EVENT "sched:sched_switch"
#define SCHEDULER_EVENTS "sched:*"

#define CALL_GRAPH_HELP "Find callers by dwarf (the default), dwarf,SIZE for stacks over 32K, or fp"

/* TARGET, WHAT, -I and --duration. */
extern const Option spec_options[];

/* The varlink type SessionSpec, with only what the options say. */
int spec_from_options(const json_t *options, json_t **ret, Error *error);
