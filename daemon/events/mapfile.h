/* mapfile.csv, which says in which folder each CPU's event table is. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

/* Arm's keys are MIDR values. */
bool cpuid_is_arm(const char *cpuid);
/* The one that covers this key, whether or not it exists. */
char *mapfile_path(const char *event_dir, const char *cpuid);
/* The folder of this CPU's table, or NULL with the reason. */
char *mapfile_find_folder(const char *event_dir, const char *cpuid, Error *error);
