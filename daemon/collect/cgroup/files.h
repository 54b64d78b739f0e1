/* The watched cgroups' pressure, throttling, I/O and memory. A tick reads the files of those whose counts can have
 * grown. Gauges are read between ticks, and go into the next frame.
 *
 * A cgroup in which a task ran or woke, or whose counts grew, is read at each tick until 250 ms have passed without
 * either. An idle one whose pages are being written back is read when its parent's io.stat shows that. Any other has
 * its memory read at each poll, its counts at stop and pause, and at every fifth poll the counts that can grow
 * without its running. The perf backend sees no wake-ups, so it reads cpu.pressure at each tick. A session keeps at
 * most 4,096 of these files open, and none once half of the descriptors are in use. */
#pragma once

#include "collect/cgroup/counted.h"
#include "collect/source.h"

typedef struct FileReader FileReader;

/* With `sees_wakeups`, a cgroup has a usage in each interval in which one of its tasks ran, woke or was moved in.
 * Without it, each tick has to read every cgroup's CPU pressure. */
FileReader *file_reader_new(SourceContext *context, CountedSet *set, bool sees_wakeups);
/* Every cgroup must have been unwatched. */
void file_reader_free(FileReader *reader);

void file_reader_watch(FileReader *reader, CountedCgroup *cgroup);
void file_reader_unwatch(FileReader *reader, CountedCgroup *cgroup);
/* Adds the columns that the cgroup has files for. Only these get samples from now on. */
void file_reader_declare_columns(FileReader *reader, CountedCgroup *cgroup, ColumnSet *columns);

/* Adds samples to the builder. Call it while the set has its usage. */
void file_reader_read(FileReader *reader, int64_t now_ns, bool everything);
/* Adds to `changed` each cgroup that has gained or lost a file since its columns were declared. */
void file_reader_sweep(FileReader *reader, int64_t deadline_ns, CountedList *changed);
