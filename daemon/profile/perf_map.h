/* Follows the /tmp/perf-PID.map in which a process names its generated code. The process may write, extend, replace or
 * remove it at any time up to its exit, and may change its user or its root folder meanwhile. For one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct PerfMap PerfMap;

PerfMap *perf_map_new(pid_t pid);
void perf_map_free(PerfMap *map);

/* A number that changes whenever the file does, and is 0 until there is one. */
uint64_t perf_map_version_now(PerfMap *map);
/* The same for a sample, which may have waited: a change counts only for samples that were taken after it. */
uint64_t perf_map_version_at(PerfMap *map, int64_t monotonic_ns);
/* Whether the process had ended before the last look, so that the file is final. */
bool perf_map_is_final(const PerfMap *map);
/* A new descriptor of the last file that was seen, or -1. */
int perf_map_open(const PerfMap *map);
