/* Holds a running thread still for some microseconds, by taking its CPU.
 *
 * A Python call can be over in 50 ns, and a read of memory takes 1 us, so from another CPU the frames do not fit
 * together. ptrace would stop the thread, but it makes system calls fail with EINTR and delays signals. Being preempted
 * is something that no program can tell from a busy machine. */
#pragma once

#include <stdbool.h>

typedef struct CpuProbe CpuProbe;

/* NULL if no thread can be started. It lasts as long as the process. */
CpuProbe *probe_start(void);
/* Calls `work` once, on that CPU if it can. Returns whether it took the CPU for that, which it does not if the caller
 * has it. `probe` may be NULL. */
bool probe_run(CpuProbe *probe, int cpu, void (*work)(void *context), void *context);
/* If the caller is on that CPU and another is idle, moves it there. */
void probe_leave_cpu(const CpuProbe *probe, int cpu);
/* Asks the scheduler to run the calling thread as soon as it wakes. */
void probe_hasten_thread(void);
