/* What `pmuctl doctor` finds out about profiles. */
#pragma once

#include "events/catalog.h"

/* Appends checks of sampling, its buffers and rate, and of names. */
void doctor_check_profiles(EventCatalog *catalog, const Host *host, json_t *checks);
