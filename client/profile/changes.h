/* How a profile differs from its baseline, with the largest changes first. */
#pragma once

#include "client/profile/baseline.h"
#include "client/profile/hot.h"

/* A table for each source that both have, or JSON. */
int changes_print(const Profile *profile, const Baseline *baseline, HotView view, FILE *out, Error *error);
