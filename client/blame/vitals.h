/* The machine's memory and disks, in the steps near victims. */
#pragma once

#include "client/blame/timeline.h"

typedef enum {
    VITAL_SWAP_IN, /* Bytes a second, as is the next. */
    VITAL_SWAP_OUT,
    VITAL_AVAILABLE, /* Bytes. */
    VITAL_COUNT,
} MemoryVital;

typedef struct {
    char *name;
    float *busy; /* A share of each step. */
} DiskLoad;

/* All zero has no values. */
typedef struct {
    const Timeline *timeline;
    float *series[VITAL_COUNT];
    ARRAY(DiskLoad) disks;
} MachineVitals;

int vitals_load(MachineVitals *vitals, const Timeline *timeline, Error *error);
void vitals_done(MachineVitals *vitals);

/* Both are means, and NaN if they are not known. */
double vitals_mean(const MachineVitals *vitals, MemoryVital vital, StepSpan span);
double vitals_disk_busy(const MachineVitals *vitals, const char *disk, StepSpan span);
/* NULL if no disk is known. With `alone`, also if another did any work to speak of. */
const char *vitals_busiest_disk(const MachineVitals *vitals, StepSpan span, bool alone);
