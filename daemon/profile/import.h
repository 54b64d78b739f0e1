/* Turns the samples that a caller took into a segment of one block. */
#pragma once

#include "store/metadata.h"
#include "store/profiles.h"

/* From the parameters of AddProfile. Samples from the session's pauses, or after its end, are left out. */
int profile_import(json_t *parameters, const SessionRecord *record, ProfileBlock **ret, Error *error);
