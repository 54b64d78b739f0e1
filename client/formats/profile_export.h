/* Reads the profile for a format that shows one source's stacks and nothing else. */
#pragma once

#include "client/formats/format.h"
#include "client/profile/baseline.h"

#define PHASE_OPTION                                                                                                   \
    {                                                                                                                  \
        "phase", 0, OPTION_TEXT, "LABEL",                                                                              \
            "folded, flamegraph, pprof: only samples in this phase, or with - outside any"                             \
    }

/* All zero is empty. */
typedef struct {
    Profile profile;
    const ProfileSource *source; /* NULL if there are no samples. */
    Baseline baseline;
    const ProfileSource *baseline_source; /* NULL without --against. */
} ExportedProfile;

/* -e names the source, and options that are for counters are refused. */
int exported_profile_read(const Export *export, ExportedProfile *ret, Error *error);
void exported_profile_done(ExportedProfile *exported);
DEFINE_SCOPED_VALUE(ExportedProfile, exported_profile_done)
