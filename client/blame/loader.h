/* Reads a timeline's steps and workloads from the store, in memory that does not grow with the number of cgroups that
 * came and went. */
#pragma once

#include "client/blame/timeline.h"

/* The timeline's range must be set. Its series are left as amounts for each step, and parents still include their
 * children. */
int loader_run(Timeline *timeline, const LoadPriorities *priorities, Error *error);
