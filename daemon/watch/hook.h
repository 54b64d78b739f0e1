/* The loaded hook.bpf.c, and the ways to talk to it. Call it from one thread at a time.
 *
 * All sessions share the one program. It derives each cgroup's time and switches by itself. It reads other counters
 * when the CPU passes to another owner, once for all sessions that have the same group, and cpu-migrations and
 * major-faults only when it has seen that a task had one.
 *
 * Where the kernel refuses to give BPF a counter's enabled and running times, as Debian's 6.12.122 does, each
 * hardware group gets a clock, by which multiplexed counts are scaled. Where it refuses to let BPF read strings,
 * under lockdown=confidentiality, new cgroups' names come from inotify. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"
#include "lib/scoped.h"
#include "watch/hook_shared.h"

typedef struct Hook Hook;
typedef void HookNoticeHandler(void *context, const HookNotice *notice);

/* From its return it sends notices of cgroups that are made and removed. `cpus` is above every CPU's number. */
int hook_new(unsigned cpus, HookNoticeHandler *handler, void *context, Hook **ret, Error *error);
void hook_free(Hook *hook);
DEFINE_SCOPED(Hook, hook_free)

/* Whether the kernel loads and attaches the program, and if not, why. */
int hook_probe(Error *error);
/* Whether BPF is allowed here, but cannot read a counter's enabled and running times. It needs no Hook. */
bool hook_lacks_times(void);

/* The hook costs a context switch something only between these two. Both can take tens of milliseconds, and may run
 * beside the functions below. */
int hook_attach_scheduler(Hook *hook, Error *error);
void hook_detach_scheduler(Hook *hook);

/* False if it sees that a running task was moved to another cgroup only at that CPU's next switch or command. */
bool hook_sees_moves(const Hook *hook);
/* False if the notice of a new cgroup lacks its name, as under lockdown=confidentiality. */
bool hook_reads_names(const Hook *hook);
/* False if the kernel keeps no account of each task's I/O. */
bool hook_counts_io(const Hook *hook);
/* False if it keeps none of their waits for a CPU. */
bool hook_counts_waits(const Hook *hook);
HookTotals hook_totals(const Hook *hook);

/* Gives a CPU's counter word its descriptor, or with -1 takes it away. Returns 0 or a negative errno. */
int hook_set_counter(Hook *hook, int cpu, size_t word, int fd);
/* Sets a layout's slot_shift and slots to suit its counter_words. */
void hook_size_layout(const Hook *hook, HookLayout *layout);
/* Hands a CPU's table over, and gives the next one `layout` unless that is NULL. Returns HOOK_RESULT_* flags, or a
 * negative errno if nothing was done: -ENXIO if the CPU is offline. */
int hook_flush(Hook *hook, int cpu, const HookLayout *layout);
/* A slot in the table that a flush handed over, good until the next call. NULL if it cannot be mapped. */
const HookSlot *hook_slot(Hook *hook, int cpu, int result, const HookLayout *layout, size_t slot);
/* The same for an entry of its table of waits. */
const HookWait *hook_wait(Hook *hook, int cpu, int result, size_t wait);
/* The file that a process executed lately, or NULL. Any thread may call it. */
char *hook_find_executable(const Hook *hook, uint32_t pid, uint64_t start_ns);

/* Readable when there are notices for the handler. */
int hook_notice_fd(const Hook *hook);
void hook_take_notices(Hook *hook);
