/* An event that has been tried out: what will be opened for it, or why nothing can be. */
#pragma once

#include "events/planner.h"
#include "events/probe.h"

typedef struct {
    char *name;
    Definition definition; /* Absent if it cannot be counted for these targets with these rights. */
    bool labelled;         /* It has a name= term, so it is a counter of its own. */
    bool user_only;        /* It fell back to user mode, which its name says. */
    bool on_some_cores;    /* A type of core refused it. */
    bool hidden;
    bool grouped;
} Candidate;

typedef ARRAY(Candidate) Candidates;

typedef struct {
    Prober prober;
    PlannerOptions options;
    Rights rights;
} EventChecker;

EventChecker event_checker_make(EventCatalog *catalog, const Host *host, PlannerOptions options);
/* A checker for `events` and `doctor`. It probes for the whole machine or, without the right to that, for a task. */
EventChecker event_checker_for_listing(EventCatalog *catalog, const Host *host);

/* An event that cannot be counted is no error, but absent. */
int candidate_check(const EventChecker *checker, const EventSpec *spec, Candidate *ret, Error *error);
int candidate_check_text(const EventChecker *checker, const char *text, Candidate *ret, Error *error);
void candidate_done(Candidate *candidate);
DEFINE_SCOPED_VALUE(Candidate, candidate_done)
void candidates_done(Candidates *candidates);
DEFINE_SCOPED_VALUE(Candidates, candidates_done)

/* The first PMU that counts it, which stands for their family. NULL if it is absent. */
const Pmu *candidate_pmu(const Candidate *candidate);
