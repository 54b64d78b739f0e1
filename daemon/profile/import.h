/* Turns the samples that a caller took into a segment of one block. */
#pragma once

#include "store/profiles.h"

/* From the parameters of AddProfile. Samples after the monotonic time `until_ns` are left out. */
int profile_import(json_t *parameters, int64_t until_ns, ProfileBlock **ret, Error *error);
