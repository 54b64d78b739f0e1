/* What cgroups compete for, and which signals show its victims and its suspects. */
#pragma once

#include "client/blame/signals.h"

typedef enum {
    SHARED_BY_CPU,
    SHARED_BY_SOCKET,
    SHARED_BY_MACHINE,
} Sharing;

typedef struct {
    const char *name, *title;
    Signal symptoms[2]; /* The first that the session has shows a victim. */
    Signal uses[2];     /* The first that rose shows a suspect. */
    Sharing sharing;
    const char *symptom_remedy, *use_remedy; /* What to record, for a session that lacks those signals. */
} Resource;

#define RESOURCE_COUNT 4
extern const Resource resources[RESOURCE_COUNT];
