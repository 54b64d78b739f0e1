/* What the hook must be told of the running kernel's types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"
#include "watch/hook_shared.h"

int kernel_offsets_read(KernelOffsets *ret, Error *error);
/* That takes CONFIG_SCHED_INFO and CONFIG_FAIR_GROUP_SCHED. */
bool kernel_offsets_show_waits(const KernelOffsets *offsets);
/* The BTF id by which a typed program names its tracepoint. The offsets must have been read. */
uint32_t kernel_tracepoint_id(const char *name);
