/* What the machine is, at one moment. It never changes once read, so threads may share it. */
#pragma once

#include "host/pmu.h"
#include "host/topology.h"
#include "lib/json.h"

typedef struct {
    char *hostname;
    char *kernel;
    char *boot_id;
    char *model;
    char *cpuid; /* The key of the kernel's event tables: GenuineIntel-6-8F-4, or Arm's MIDR as 0x00000000410fd0c0. */
    uint64_t tsc_hz; /* 0 where there is none. */
    bool is_virtual;
    Topology topology;
    PmuList pmus;
} Host;

/* Replaces the kernel's name, which in a container is the container's. Call before any thread starts. */
void host_set_name(const char *name);
/* `cpuid` replaces the machine's own key unless it is NULL. */
int host_read(const char *cpuid, Host **ret, Error *error);
void host_free(Host *host);
DEFINE_SCOPED(Host, host_free)

/* The varlink type Machine, with the tunables as they stand now. */
json_t *host_describe(const Host *host);
