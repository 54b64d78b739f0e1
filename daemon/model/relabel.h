/* The labels in stores of format 1, where a guest's unit may have the label of the host's. */
#pragma once

#include "model/target.h"

/* Gives a cgroup of such a store the names that its path gives today. What a runtime's files said at the time is kept.
 */
void cgroup_target_relabel(Target *target);
