/* The names that containers had before they were renamed, which no runtime keeps. Safe from any thread. */
#pragma once

#include <sys/types.h>

#include "lib/strings.h"

/* Takes up those that an earlier pmud left in this folder, and keeps them there. Call before any thread starts. */
void former_names_keep_in(const char *folder);
/* The name must be printable. */
void former_names_add(uid_t user, const char *id, const char *name);
/* Adds them, oldest first. */
void former_names_list(uid_t user, const char *id, Strings *names);
