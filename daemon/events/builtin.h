/* Names that are the same on every machine: the kernel's software, generic hardware and cache events, and the
 * events that its drivers commonly list in sysfs. */
#pragma once

#include "events/definition.h"

typedef struct {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
    const char *description;
    const char *on_arm; /* The sysfs event that Arm's driver maps it to. */
} Builtin;

/* These end with a NULL name. Cache events are not among them, as their names are composed. */
extern const Builtin builtins[];

/* Finds cache events too, for which it sets only the type and config. */
bool builtin_find(const char *name, Builtin *ret);
/* NULL if it has none. */
char *builtin_name(uint32_t type, uint64_t config);
void builtin_cache_names(Strings *names);

typedef struct {
    const char *pmu;
    const char *names; /* With spaces between. */
    const char *description;
    const char *needs; /* The reason to give if the PMU exists but lacks the event. */
} CommonEvents;

/* Known names, so that an event that this machine lacks is not reported as a typo. The list ends with a NULL PMU. */
extern const CommonEvents common_events[];

/* A NULL `pmu` matches any. */
const CommonEvents *common_event_find(const char *pmu, const char *name);
