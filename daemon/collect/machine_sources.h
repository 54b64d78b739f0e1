/* The sources that read the machine's own files. A session that counts CPUs tries each of them. */
#pragma once

#include "collect/source.h"

typedef struct {
    Source *(*create)(SourceContext *context); /* NULL if it has no column, or nothing to read. */
    size_t descriptors;                        /* The most that it needs at once. */
} MachineSourceType;

/* A row for each, whose own file defines NAME_source_type. */
#define MACHINE_SOURCES(ROW) ROW(pressure) ROW(memory) ROW(disk) ROW(interface)

#define DECLARE_MACHINE_SOURCE(name) extern const MachineSourceType name##_source_type;
MACHINE_SOURCES(DECLARE_MACHINE_SOURCE)
