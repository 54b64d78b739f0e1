/* The profile that --against names, which another is compared with. */
#pragma once

#include "client/profile/profile.h"

/* All zero is none. */
typedef struct {
    const char *operand; /* As it was typed. */
    Profile profile;
    /* Its weights are multiplied by this. Whole runs are compared as they are, and other times as rates. */
    double scale;
    bool as_rates;
} Baseline;

/* Reads NAME or NAME@FROM..TO, where each part may be left out. A range replaces the times of the Selection. The
 * operand and the name may be NULL. */
int profile_operand_read(const char *operand, json_t *select, char **ret_name, Error *error);

/* `profile` is what the query has read. The baseline has the query's cgroups and phase, and by default its session. */
int baseline_read(const ProfileQuery *query, const Profile *profile, const char *operand, Baseline *ret, Error *error);
void baseline_done(Baseline *baseline);
DEFINE_SCOPED_VALUE(Baseline, baseline_done)

/* Its source of the same name. Fails if it has none. */
int baseline_find_source(const Baseline *baseline, const ProfileSource *source, const ProfileSource **ret,
                         Error *error);
/* Such as "before: old, 1204 samples of cpu-clock at 99 Hz, 0 lost", and how it was scaled. */
char *baseline_describe(const Baseline *baseline, const ProfileSource *own_source);
