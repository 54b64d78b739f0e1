/* All the sources of one session. It has no thread and no timer: call it from one thread at a time. */
#pragma once

#include "collect/command_source.h"
#include "host/task.h"
#include "metrics/choice.h"

typedef struct Collector Collector;

/* Opens everything or nothing, and returns once it is counting. Moves the choice's metrics into its layout; the
 * spec, the host, the plan and the notes must outlive it. ERROR_UNMEASURABLE if no column can be measured.
 * For a command it opens nothing, and returns paused. */
int collector_new(const CollectSpec *spec, const Host *host, Choice *choice, int64_t interval_ns, Strings *notes,
                  Collector **ret, Error *error);
void collector_free(Collector *collector);
DEFINE_SCOPED(Collector, collector_free)

/* Layout.machine is left for the caller to set before the first frame. */
Layout *collector_layout(const Collector *collector);
/* "perf" or "bpf". */
const char *collector_backend(const Collector *collector);
/* Why cgroups are counted with perf events although BPF was tried, or NULL. Valid until the sources open again. */
const char *collector_fallback_reason(const Collector *collector);
/* The spec's processes, less those that have gone, whoever has their numbers now. */
Pids collector_processes(const Collector *collector);

/* The frame from the last call, or from the start, until now. The caller may still set its phase and repeat. */
Frame *collector_read(Collector *collector);
/* The same at a tick: what a CPU that is read late has counted since then goes into the next frame. */
Frame *collector_tick(Collector *collector);
/* The same before a stop or a pause: it also reads what is otherwise read only now and then. */
Frame *collector_read_last(Collector *collector);
/* Those since the last call, in the session's cgroups. */
TimelineEntries collector_take_oom_kills(Collector *collector);
/* Call after each read, and when the wake descriptor is readable. */
void collector_maintain(Collector *collector, int64_t deadline_ns);
/* Constant for the collector's life. */
int collector_wake_fd(const Collector *collector);
/* False while it is paused, and while its sources cannot be opened again after a suspension. */
bool collector_is_open(const Collector *collector);
/* True once every target was a process, and all have exited. */
bool collector_finished(const Collector *collector);

/* Gives the counters up. What happened since the last read is in no frame. */
void collector_pause(Collector *collector);
/* Processes that exited meanwhile are left out. If it fails, the collector stays paused. */
int collector_resume(Collector *collector, Error *error);

/* Starts one run of the spec's command. `held` is a child that has yet to exec; `series` is the pid of the first run,
 * which names the target, so that repeats are one series. */
int collector_begin_command(Collector *collector, pid_t held, pid_t series, Error *error);
/* The last reading, once the command has been waited for. The collector is then paused, and ready for another run. */
Frame *collector_end_command(Collector *collector, const CommandUsage *usage);

bool collector_uses_hardware(const Collector *collector);
/* While suspended, core and uncore counters are closed and their columns are unknown. It holds across a pause. All else
 * is opened anew, so take a last reading first. If that fails, frames are empty until collector_maintain() succeeds. */
int collector_suspend_hardware(Collector *collector, bool suspended, Error *error);
