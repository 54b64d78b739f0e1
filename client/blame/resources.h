/* What cgroups compete for, and which signals show its victims and its suspects. */
#pragma once

#include "client/blame/signals.h"

typedef enum {
    SHARED_BY_CPU,
    SHARED_BY_CACHE,
    SHARED_BY_DISK,
    SHARED_BY_MACHINE,
} ResourceSharing;

typedef struct {
    const char *name, *title;
    const char *verb, *object; /* As in "waited 2 s for a CPU". */
    Signal symptoms[2];        /* The first that the session has shows a victim. */
    Signal uses[2];            /* The first that rose shows a suspect. */
    ResourceSharing sharing;
    const char *symptom_remedy, *use_remedy; /* What to record, for a session that lacks those signals. */
} Resource;

enum {
    RESOURCE_CPU,
    RESOURCE_CACHE,
    RESOURCE_MEMORY,
    RESOURCE_IO,
    RESOURCE_COUNT,
};

extern const Resource resources[RESOURCE_COUNT];
