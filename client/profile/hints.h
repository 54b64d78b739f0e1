/* What a profile lacks, and how to get it next time. */
#pragma once

#include "client/profile/profile.h"

/* Adds a sentence for each lack that matters: of CPU time, callers or names. */
void hints_find(const Profile *profile, const ProfileSource *source, Strings *hints);
/* Prints them to standard error. */
void hints_print(const Profile *profile, const ProfileSource *source);
