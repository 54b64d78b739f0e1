/* One of the things that are compared: a command's runs, a stretch of a recording, or a file of measurements. */
#pragma once

#include "client/measure/samples.h"

typedef struct {
    char *label;
    SampleSet samples;
} PhaseSamples;

/* All zero is empty. */
typedef struct {
    char *name;    /* Of the session or file. */
    char *command; /* May be NULL, as may the next two. */
    char *failure; /* Why it is no measurement of the work. */
    char *pairing; /* Sides that have the same took turns. */
    bool at_planned_end;
    json_int_t failed_runs;
    bool is_file, is_runs;
    SampleSet samples;
    ARRAY(PhaseSamples) phases;
    Strings topdown; /* The names of the top-down categories. */
} Side;

typedef struct {
    json_t *select;    /* The varlink type Selection. May be NULL. */
    bool is_under_way; /* Its runs go on, and this is one look of many. */
    bool without_phases;
} SideRequest;

int side_load_session(Client *client, const char *name, SideRequest request, Side *ret, Error *error);
int side_load_file(const char *path, Side *ret, Error *error);
/* Runs that exited otherwise than those of the first side did other work, so this gives one of the two a failure. */
void sides_check_statuses(Side *sides, size_t count);
void side_done(Side *side);
DEFINE_SCOPED_VALUE(Side, side_done)

size_t side_count_samples(const Side *side);

/* Of the varlink type Session, for a command: why it is no measurement of the work, or NULL. */
char *describe_session_failure(const json_t *session);
/* Such as "1 of 10 runs is an outlier in wall-clock", or NULL. It takes NULL too. */
char *describe_outliers(const Samples *samples);
