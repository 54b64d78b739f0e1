/* The sentences about victims and suspects. The caller frees each. */
#pragma once

#include "client/blame/analysis.h"

/* A level as SignalInfo.unit has it. */
double level_in_unit(Signal signal, double level);
bool workload_has_gone(const Timeline *timeline, const Workload *workload);

/* What happened and why, for someone who has just been paged. */
char *wording_headline(const Analysis *analysis, const Victim *victim);
/* The figures behind that. */
char *wording_victim_evidence(const Analysis *analysis, const Victim *victim);
/* `victims` are the paths of all its victims. */
char *wording_suspect_evidence(const Analysis *analysis, const Suspect *suspect, const Strings *victims);
