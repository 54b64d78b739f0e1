/* Finds the cause of each victim of a timeline, and the suspects. */
#pragma once

#include "client/blame/names.h"
#include "client/blame/placement.h"
#include "client/blame/victims.h"
#include "client/blame/vitals.h"

typedef struct {
    const Victim *victim; /* The worst of its victims. */
    Contender *contender; /* Its entry among that victim's contenders. */
    double score;         /* Its share of all its victims' lost seconds. */
} Suspect;

typedef struct {
    Timeline *timeline;
    Placement *placement;
    CgroupNaming naming;
    MachineVitals vitals;
    BlamedKills kills;
    Victims victims; /* Both are ranked. */
    ARRAY(Suspect) suspects;
    size_t left_out; /* Lesser victims that there was no room for. */
    Strings own_io;  /* The paths that stalled on I/O of their own, and harmed nobody. */
} Analysis;

int analysis_run(Analysis *analysis, Timeline *timeline, const MeasuredPart *measured, const BlamedKills *entries,
                 Error *error);
/* Returns whether the timeline lacks short-lived cgroups that a second load, with these priorities, would keep. */
bool analysis_plan_reload(const Analysis *analysis, LoadPriorities *priorities);
/* Finds the commands and processes of the foremost suspects. */
int analysis_name_tasks(Analysis *analysis, Error *error);
/* Leaves it all zero. */
void analysis_done(Analysis *analysis);
DEFINE_SCOPED_VALUE(Analysis, analysis_done)

/* NULL unless that path is one of its suspects. */
const Contender *victim_find_contender(const Victim *victim, const char *path);
