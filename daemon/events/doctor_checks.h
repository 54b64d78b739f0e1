/* What `pmuctl doctor` finds out about counters. */
#pragma once

#include "events/catalog.h"

typedef enum {
    CHECK_OK,
    CHECK_LIMITED,
    CHECK_MISSING,
} CheckStatus;

/* Appends the varlink type Check. The sentence is a finding and, after its last "; ", any remedy. */
void check_add(json_t *checks, const char *name, CheckStatus status, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Appends checks of rights, core PMUs, uncore PMUs and names, and the varlink type PmuInfo for each family of PMUs. */
void doctor_check_events(EventCatalog *catalog, const Host *host, json_t *checks, json_t *pmus);
