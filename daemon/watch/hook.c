#include "watch/hook.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "host/sysroot.h"
#include "lib/array.h"
#include "lib/embed.h"
#include "lib/log.h"
#include "lib/text.h"
#include "watch/kernel_offsets.h"

/* Room for about 4,000 cgroups that are made or removed while the daemon does not run. */
#define NOTICE_BYTES (256 << 10)
#define MAX_COMMAND_ATTEMPTS 100
#define VERIFIER_LOG_BYTES (64 << 10)
/* Tables are smaller on a machine with more CPUs than this, to bound the kernel's memory. A table that is filling is
 * emptied early, so its size limits only how many cgroups can run on one CPU before the daemon wakes. */
#define MAX_CPUS_WITH_LARGE_TABLES 32
#define LARGE_TABLE_BLOCKS 64
#define SMALL_TABLE_BLOCKS 32
/* Only threads that wait at the same time can take each other's marks. */
#define MIN_MARKS 8192
#define MARKS_PER_CPU 512

EMBED_FILE(hook_object, "daemon/watch/hook.bpf.o");

typedef ARRAY(struct bpf_link *) Links;

/* A map with two tables for each CPU. */
typedef struct {
    int fd;
    unsigned table_blocks;
    const HookBlock *blocks;
    size_t mapped_blocks;
} HookTables;

struct Hook {
    HookSettings settings;
    struct bpf_object *object;
    Links tree_links, scheduler_links;
    bool sees_moves;
    int counters_fd, notices_fd, executables_fd, command_fd;

    struct ring_buffer *notices;
    HookNoticeHandler *handler;
    void *context;

    const volatile HookTotals *totals;
    HookTables slots, waits;
};

/* Loads a program that calls the helper with no arguments. The verifier refuses that with EACCES, unless it has already
 * refused the helper itself with EINVAL. Kernels' versions say nothing: Debian's 6.12.121 has a helper that 6.12.122
 * lacks, and lockdown takes others away. */
static bool kernel_refuses_helper(enum bpf_func_id helper)
{
    const struct bpf_insn program[] = {{.code = BPF_JMP | BPF_CALL, .imm = helper}, {.code = BPF_JMP | BPF_EXIT}};
    SCOPED(close) int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", program, LENGTH_OF(program), NULL);
    return fd == -EINVAL;
}

static bool lacks_times;

static void probe_times(void)
{
    lacks_times = sysroot_is_real() && kernel_refuses_helper(BPF_FUNC_perf_event_read_value);
}

bool hook_lacks_times(void)
{
    static pthread_once_t probed = PTHREAD_ONCE_INIT;
    pthread_once(&probed, probe_times);
    return lacks_times;
}

static int aim_at_tracepoint(struct bpf_program *program, struct bpf_prog_load_opts *options,
                             long cookie __attribute__((unused)))
{
    const char *tracepoint = text_after(bpf_program__section_name(program), "typed/");
    options->attach_prog_fd = 0;
    options->attach_btf_id = kernel_tracepoint_id(tracepoint);
    return 0;
}

/* libbpf reads all of the kernel's BTF for a typed program, unless that is to be attached to another program. So each
 * claims to be, until aim_at_tracepoint() gives it its real target just before it is loaded. */
static int skip_kernel_btf(struct bpf_program *program, long cookie __attribute__((unused)))
{
    return bpf_program__set_attach_target(program, /* attach_prog_fd */ INT32_MAX, NULL);
}

/* These settings are global, and libbpf does not guard them. */
static void set_up_libbpf(void)
{
    libbpf_set_print(NULL);
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_setup_fn = skip_kernel_btf,
                .prog_prepare_load_fn = aim_at_tracepoint);
    libbpf_register_prog_handler("typed/", BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, &options);
}

static struct bpf_map *find_map(const Hook *hook, const char *name)
{
    return bpf_object__find_map_by_name(hook->object, name);
}

static size_t all_blocks(const Hook *hook, const HookTables *tables)
{
    return (size_t)2 * hook->settings.cpus * tables->table_blocks;
}

static int size_maps(Hook *hook)
{
    const HookSettings *settings = &hook->settings;
    bool failed = bpf_map__set_initial_value(find_map(hook, ".rodata"), settings, sizeof(*settings)) ||
                  bpf_map__set_max_entries(find_map(hook, "counters"), settings->cpus * HOOK_MAX_COUNTER_WORDS) ||
                  bpf_map__set_max_entries(find_map(hook, "notices"), NOTICE_BYTES) ||
                  bpf_map__set_max_entries(find_map(hook, "blocks"), all_blocks(hook, &hook->slots)) ||
                  bpf_map__set_max_entries(find_map(hook, "wait_blocks"), all_blocks(hook, &hook->waits)) ||
                  bpf_map__set_max_entries(find_map(hook, "histories"), settings->cpus) ||
                  bpf_map__set_max_entries(find_map(hook, "marks"), settings->marks);
    return failed ? -errno : 0;
}

/* The verifier's reason is the last line before its statistics. */
static const char *verifier_reason(char *log)
{
    const char *reason = NULL;
    for (char *line; (line = strsep(&log, "\n")) && !text_after(line, "processed ");)
        reason = *line ? line : reason;
    return reason;
}

static int load(Hook *hook, Error *error)
{
    static pthread_once_t set_up = PTHREAD_ONCE_INIT;
    pthread_once(&set_up, set_up_libbpf);
    SCOPED(free) char *log = xcalloc(VERIFIER_LOG_BYTES, 1);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "pmud", .kernel_log_buf = log,
                .kernel_log_size = VERIFIER_LOG_BYTES);
    hook->object = bpf_object__open_mem(hook_object, hook_object_end - hook_object, &options);
    int r = hook->object ? size_maps(hook) : -errno;
    if (r == 0)
        r = bpf_object__load(hook->object);
    if (r == 0)
        return 0;
    const char *reason = verifier_reason(log);
    if (r == -EPERM && !reason)
        return error_set(error, r, "pmud may not load BPF programs (it needs CAP_BPF and CAP_PERFMON)");
    return error_set(error, r, "the kernel refuses the program (%.200s)", reason ? reason : strerror(-r));
}

/* `tracepoint` is NULL for a typed program, which was loaded for one. */
static int attach(const Hook *hook, const char *function, const char *tracepoint, Links *links, Error *error)
{
    const struct bpf_program *program = bpf_object__find_program_by_name(hook->object, function);
    struct bpf_link *link = bpf_program__attach_raw_tracepoint(program, tracepoint);
    if (!link)
        return error_set(error, -errno, "cannot attach to the tracepoint %s: %m",
                         tracepoint ?: text_after(bpf_program__section_name(program), "typed/"));
    ARRAY_PUSH(*links, link);
    return 0;
}

/* The same, except that a kernel need not have the tracepoint. Returns whether it has. */
static int attach_if_present(const Hook *hook, const char *function, const char *tracepoint, Links *links, Error *error)
{
    int r = attach(hook, function, tracepoint, links, error);
    if (r == -ENOENT)
        return false;
    return r < 0 ? r : true;
}

static void detach(Links *links)
{
    ARRAY_FOREACH (link, *links)
        bpf_link__destroy(*link);
    free(links->items);
    *links = (Links){0};
}

static int attach_scheduler_programs(Hook *hook, Error *error)
{
    static const char *const typed[] = {"on_switch",    "on_wakeup", "on_first_wakeup",
                                        "on_migration", "on_move",   "on_exec"};
    /* Any machine from Linux 6.5, x86 before that, and Arm before that. */
    static const char *const interrupts[] = {"csd_function_entry", "call_function_single_entry", "ipi_entry"};
    Links *links = &hook->scheduler_links;
    int r = 0;
    for (size_t i = 0; r == 0 && i < LENGTH_OF(typed); i++)
        r = attach(hook, typed[i], NULL, links, error);
    if (r == 0)
        r = attach(hook, "on_rename", "task_rename", links, error);
    if (r == 0)
        r = attach(hook, "on_exit", "sched_process_exit", links, error);
    for (size_t i = 0; r == 0 && i < LENGTH_OF(interrupts); i++)
        r = attach_if_present(hook, "on_interrupt", interrupts[i], links, error);
    hook->sees_moves = r > 0;
    if (r >= 0)
        r = attach_if_present(hook, "on_arrival", "sched_exit_tp", links, error);
    if (r >= 0)
        r = attach_if_present(hook, "on_hotplug", "cpuhp_exit", links, error);
    return MIN(r, 0);
}

int hook_attach_scheduler(Hook *hook, Error *error)
{
    int r = attach_scheduler_programs(hook, error);
    if (r < 0)
        hook_detach_scheduler(hook);
    return r;
}

void hook_detach_scheduler(Hook *hook)
{
    detach(&hook->scheduler_links);
}

static int pass_notice(void *context, void *data, size_t size)
{
    Hook *hook = context;
    HookNotice notice = {0};
    memcpy(&notice, data, MIN(size, sizeof(notice) - 1));
    hook->handler(hook->context, &notice);
    return 0;
}

static int open_maps(Hook *hook, Error *error)
{
    hook->counters_fd = bpf_map__fd(find_map(hook, "counters"));
    hook->slots.fd = bpf_map__fd(find_map(hook, "blocks"));
    hook->waits.fd = bpf_map__fd(find_map(hook, "wait_blocks"));
    hook->notices_fd = bpf_map__fd(find_map(hook, "notices"));
    hook->executables_fd = bpf_map__fd(find_map(hook, "executables"));
    hook->command_fd = bpf_program__fd(bpf_object__find_program_by_name(hook->object, "on_command"));
    hook->notices = ring_buffer__new(hook->notices_fd, pass_notice, hook, NULL);
    if (!hook->notices)
        return error_set(error, -errno, "cannot map the program's ring buffer: %m");
    void *totals = mmap(NULL, sizeof(HookTotals), PROT_READ, MAP_SHARED, bpf_map__fd(find_map(hook, "totals")), 0);
    if (totals == MAP_FAILED)
        return error_set(error, -errno, "cannot map the program's totals: %m");
    hook->totals = totals;
    return 0;
}

int hook_new(unsigned cpus, HookNoticeHandler *handler, void *context, Hook **ret, Error *error)
{
    if (!sysroot_is_real())
        return error_set(error, -EOPNOTSUPP, "BPF sees the real machine, not the tree that --sysroot names");
    if (sizeof(void *) != sizeof(__u64))
        return error_set(error, -EOPNOTSUPP, "the program is for 64-bit machines only");
    HookSettings settings = {.cpus = cpus,
                             .reads_times = !hook_lacks_times(),
                             .reads_names = !kernel_refuses_helper(BPF_FUNC_probe_read_kernel_str)};
    int r = kernel_offsets_read(&settings.offsets, error);
    if (r < 0)
        return r;
    unsigned table_blocks = cpus <= MAX_CPUS_WITH_LARGE_TABLES ? LARGE_TABLE_BLOCKS : SMALL_TABLE_BLOCKS;
    settings.counts_waits = kernel_offsets_show_waits(&settings.offsets);
    settings.waits = table_blocks / 2 * HOOK_BLOCK_WORDS / HOOK_WAIT_WORDS;
    settings.marks = MIN_MARKS;
    while (settings.marks < MARKS_PER_CPU * cpus)
        settings.marks *= 2;

    SCOPED(hook_free) Hook *hook = xcalloc(1, sizeof(*hook));
    *hook = (Hook){.settings = settings, .handler = handler, .context = context};
    hook->slots.table_blocks = table_blocks;
    hook->waits.table_blocks = table_blocks / 2;
    r = load(hook, error) ?: open_maps(hook, error);
    /* In this order, so that no cgroup is seen to come without being seen to go. */
    r = r ?: attach(hook, "on_rmdir", NULL, &hook->tree_links, error);
    r = r ?: attach(hook, "on_mkdir", NULL, &hook->tree_links, error);
    if (r < 0)
        return r;
    log_debug("loaded the BPF program, which %s counters' times and %s new cgroups' names",
              settings.reads_times ? "reads" : "may not read", settings.reads_names ? "reads" : "may not read");
    *ret = STEAL(hook);
    return 0;
}

static void unmap_blocks(const HookTables *tables)
{
    if (tables->blocks)
        munmap((void *)tables->blocks, tables->mapped_blocks * sizeof(HookBlock));
}

void hook_free(Hook *hook)
{
    if (!hook)
        return;
    detach(&hook->scheduler_links);
    detach(&hook->tree_links);
    ring_buffer__free(hook->notices);
    if (hook->totals)
        munmap((void *)hook->totals, sizeof(HookTotals));
    unmap_blocks(&hook->slots);
    unmap_blocks(&hook->waits);
    bpf_object__close(hook->object);
    free(hook);
}

int hook_probe(Error *error)
{
    SCOPED(hook_free) Hook *hook = NULL;
    return hook_new(/* cpus */ 1, NULL, NULL, &hook, error) ?: hook_attach_scheduler(hook, error);
}

bool hook_sees_moves(const Hook *hook)
{
    return hook->sees_moves;
}

bool hook_reads_names(const Hook *hook)
{
    return hook->settings.reads_names;
}

bool hook_counts_io(const Hook *hook)
{
    return hook->settings.offsets.io_read != NO_FIELD;
}

bool hook_counts_waits(const Hook *hook)
{
    return hook->settings.counts_waits;
}

HookTotals hook_totals(const Hook *hook)
{
    return *hook->totals;
}

int hook_set_counter(Hook *hook, int cpu, size_t word, int fd)
{
    __u32 key = cpu * HOOK_MAX_COUNTER_WORDS + word;
    if (fd < 0)
        return bpf_map_delete_elem(hook->counters_fd, &key);
    return bpf_map_update_elem(hook->counters_fd, &key, &fd, BPF_ANY);
}

void hook_size_layout(const Hook *hook, HookLayout *layout)
{
    layout->slot_shift = HOOK_MIN_SLOT_SHIFT;
    while (1U << layout->slot_shift < SLOT_COUNTERS + layout->counter_words)
        layout->slot_shift++;
    layout->slots = MIN(hook->slots.table_blocks * HOOK_BLOCK_WORDS >> layout->slot_shift, HOOK_MAX_SLOTS);
}

int hook_flush(Hook *hook, int cpu, const HookLayout *layout)
{
    HookCommand command = {.change_layout = layout != NULL, .layout = layout ? *layout : (HookLayout){0}};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &command, .ctx_size_in = sizeof(command),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
    for (int attempt = 0; attempt < MAX_COMMAND_ATTEMPTS; attempt++) {
        int r = bpf_prog_test_run_opts(hook->command_fd, &options);
        if (r < 0)
            return r;
        if (options.retval != HOOK_RESULT_BUSY)
            return (int)options.retval;
    }
    return -EBUSY;
}

/* Doubles the mapping, so that it is seldom made again. */
static bool map_blocks(const Hook *hook, HookTables *tables, size_t needed)
{
    size_t count = MIN(2 * needed, all_blocks(hook, tables));
    void *blocks = mmap(NULL, count * sizeof(HookBlock), PROT_READ, MAP_SHARED, tables->fd, 0);
    if (blocks == MAP_FAILED)
        return false;
    unmap_blocks(tables);
    tables->blocks = blocks;
    tables->mapped_blocks = count;
    return true;
}

static const void *table_word(const Hook *hook, HookTables *tables, int cpu, int result, __u32 word)
{
    size_t block = hook_block_number(hook->settings.cpus, cpu, (result & HOOK_RESULT_SECOND_TABLE) != 0, word);
    if (block >= tables->mapped_blocks && !map_blocks(hook, tables, block + 1))
        return NULL;
    return tables->blocks[block].words + word % HOOK_BLOCK_WORDS;
}

const HookSlot *hook_slot(Hook *hook, int cpu, int result, const HookLayout *layout, size_t slot)
{
    return table_word(hook, &hook->slots, cpu, result, slot << layout->slot_shift);
}

const HookWait *hook_wait(Hook *hook, int cpu, int result, size_t wait)
{
    return table_word(hook, &hook->waits, cpu, result, wait * HOOK_WAIT_WORDS);
}

char *hook_find_executable(const Hook *hook, uint32_t pid, uint64_t start_ns)
{
    HookExecutable found;
    if (bpf_map_lookup_elem(hook->executables_fd, &pid, &found) < 0 || found.start_ns != start_ns || !*found.path)
        return NULL;
    return xstrndup(found.path, sizeof(found.path));
}

int hook_notice_fd(const Hook *hook)
{
    return hook->notices_fd;
}

void hook_take_notices(Hook *hook)
{
    ring_buffer__consume(hook->notices);
}
