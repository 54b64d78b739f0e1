/* Stands in for hook.c where pmud is built without BPF. There is never a Hook, so most of these cannot be called. */
#include "watch/hook.h"

#define UNUSED __attribute__((unused))

int hook_probe(Error *error)
{
    return error_set(error, -EOPNOTSUPP, "this pmud was built without BPF, which needs clang and libbpf");
}

int hook_new(unsigned cpus UNUSED, HookNoticeHandler *handler UNUSED, void *context UNUSED, Hook **ret UNUSED,
             Error *error)
{
    return hook_probe(error);
}

bool hook_lacks_times(void)
{
    return false;
}

void hook_free(Hook *hook UNUSED)
{
}

#define UNREACHABLE(declaration)                                                                                       \
    declaration                                                                                                        \
    {                                                                                                                  \
        abort();                                                                                                       \
    }

UNREACHABLE(int hook_attach_scheduler(Hook *hook UNUSED, Error *error UNUSED))
UNREACHABLE(void hook_detach_scheduler(Hook *hook UNUSED))
UNREACHABLE(bool hook_sees_moves(const Hook *hook UNUSED))
UNREACHABLE(bool hook_reads_names(const Hook *hook UNUSED))
UNREACHABLE(HookTotals hook_totals(const Hook *hook UNUSED))
UNREACHABLE(int hook_set_counter(Hook *hook UNUSED, int cpu UNUSED, size_t word UNUSED, int fd UNUSED))
UNREACHABLE(void hook_size_layout(const Hook *hook UNUSED, HookLayout *layout UNUSED))
UNREACHABLE(int hook_flush(Hook *hook UNUSED, int cpu UNUSED, const HookLayout *layout UNUSED))
UNREACHABLE(const HookSlot *hook_slot(Hook *hook UNUSED, int cpu UNUSED, int result UNUSED,
                                      const HookLayout *layout UNUSED, size_t slot UNUSED))
UNREACHABLE(const HookWait *hook_wait(Hook *hook UNUSED, int cpu UNUSED, int result UNUSED, size_t wait UNUSED))
UNREACHABLE(bool hook_counts_waits(const Hook *hook UNUSED))
UNREACHABLE(bool hook_counts_io(const Hook *hook UNUSED))
UNREACHABLE(char *hook_find_executable(const Hook *hook UNUSED, uint32_t pid UNUSED, uint64_t start_ns UNUSED))
UNREACHABLE(int hook_notice_fd(const Hook *hook UNUSED))
UNREACHABLE(void hook_take_notices(Hook *hook UNUSED))
