#include "client/verify/loads.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/verify/load_memory.h"
#include "lib/clock.h"
#include "lib/cpuset.h"

#define JUMPS 32768
#define FAULT_PAGES 256
#define FILE_PAGES 32
#define CLEARED_BYTES (256 << 10)
#define WITHIN_L1 4096
/* Level 1 TLBs for data have up to 96 entries, and level 2 TLBs have 512 or more. */
#define WITHIN_TLB_PAGES 256

/* A generator that visits every number below a power of two, in an order that no prefetcher follows. */
#define NEXT_INDEX(index) ((index)*UINT64_C(6364136223846793005) + 1442695040888963407)

#if defined(__x86_64__)
static const uint8_t return_code[] = {0xc3};
static const uint8_t jump_code[] = {0xeb, LINE_BYTES - 2};
#elif defined(__aarch64__)
static const uint8_t return_code[] = {0xc0, 0x03, 0x5f, 0xd6};
static const uint8_t jump_code[] = {LINE_BYTES / 4, 0x00, 0x00, 0x14};
#else
#define NO_MACHINE_CODE
static const uint8_t return_code[1], jump_code[1];
#endif

typedef cpu_set_t CpuMask[CPUSET_SIZE / CPU_SETSIZE];

/* The worker has one thread, and frees nothing. */
static struct {
    int home, away; /* CPUs. The second is -1 if the process may use only one. */
    size_t page;
    Region large, within_l1, within_l2, data_pages, code_pages, jumps, fresh, file_pages, cleared;
    Region rewritten, rewritten_code; /* Two views of one page. */
    int file, zeros;
    uint64_t index; /* Where the last run stopped, so that the next finds nothing cached. */
} state;

static void move_to(int cpu)
{
    CpuMask mask = {0};
    CPU_SET_S(cpu, sizeof(mask), mask);
    sched_setaffinity(0, sizeof(mask), mask);
}

void loads_settle_on(int cpu)
{
    CpuMask allowed = {0};
    sched_getaffinity(0, sizeof(allowed), allowed);
    state.page = sysconf(_SC_PAGESIZE);
    state.home = cpu;
    state.away = -1;
    for (int other = CPUSET_SIZE - 1; other >= 0; other--)
        if (other != cpu && CPU_ISSET_S(other, sizeof(allowed), allowed))
            state.away = other;
    move_to(cpu);
}

static const char *need_machine_code(void)
{
#ifdef NO_MACHINE_CODE
    return "its load is written for x86-64 and arm64 only";
#else
    return NULL;
#endif
}

static const char *need_x86(void)
{
#ifdef __x86_64__
    return NULL;
#else
    return "its load is written for x86-64 only";
#endif
}

static void call(const char *code)
{
    ((void (*)(void))(uintptr_t)code)();
}

static void run_idle(uint64_t steps)
{
    struct timespec length = timespec_from_ns((int64_t)steps * NS_PER_MS);
    nanosleep(&length, NULL);
}

/* It adds a register, since some CPUs fold additions of a constant away. */
static void run_loop(uint64_t steps)
{
    uint64_t sum = 0;
#if defined(__x86_64__)
    __asm__ volatile(".p2align 6\n1: .rept %c3\nadd %2, %0\n.endr\ndec %1\njnz 1b"
                     : "+&r"(sum), "+&r"(steps)
                     : "r"(state.page), "i"(LOOP_ADDITIONS)
                     : "cc");
#elif defined(__aarch64__)
    __asm__ volatile(".p2align 6\n1: .rept %c3\nadd %0, %0, %2\n.endr\nsubs %1, %1, #1\nb.ne 1b"
                     : "+&r"(sum), "+&r"(steps)
                     : "r"(state.page), "i"(LOOP_ADDITIONS)
                     : "cc");
#else
    (void)(sum + steps);
#endif
}

static void run_branches(uint64_t steps)
{
    uint64_t random = state.index;
    for (uint64_t step = 0; step < steps; step++) {
        random = NEXT_INDEX(random);
        if (random >> 63)
            __asm__ volatile("nop"); /* A compiler cannot turn this into a conditional move. */
    }
    state.index = random;
}

static const char *prepare_jumps(void)
{
    Region writable;
    const char *why = need_machine_code() ?: region_map_code((size_t)JUMPS * LINE_BYTES, &writable, &state.jumps);
    if (why)
        return why;
    for (size_t line = 0; line < JUMPS - 1; line++)
        memcpy(writable.start + line * LINE_BYTES, jump_code, sizeof(jump_code));
    memcpy(writable.start + writable.size - LINE_BYTES, return_code, sizeof(return_code));
    __builtin___clear_cache(state.jumps.start, state.jumps.start + state.jumps.size);
    return NULL;
}

static void run_jumps(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step += JUMPS)
        call(state.jumps.start);
}

static void run_microcode(uint64_t steps __attribute__((unused)))
{
#ifdef __x86_64__
    for (uint64_t step = 0; step < steps; step++)
        __asm__ volatile("rdtsc" : : : "rax", "rdx");
#endif
}

static const char *prepare_rewrites(void)
{
    return need_x86() ?: region_map_code(state.page, &state.rewritten, &state.rewritten_code);
}

static void run_rewrites(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++) {
        *(volatile uint8_t *)state.rewritten.start = return_code[0];
        call(state.rewritten_code.start);
    }
}

static const char *prepare_large(void)
{
    return state.large.start ? NULL : region_map_beyond_caches(state.home, &state.large);
}

/* The memory holds zeros, so what is read changes when the next address is known, but not what it is. */
static void chase(Region region, size_t stride, uint64_t steps)
{
    uint64_t index = state.index, mask = region.size / stride - 1;
    for (uint64_t step = 0; step < steps; step++)
        index = NEXT_INDEX(index) + *(volatile uint8_t *)(region.start + (index & mask) * stride);
    state.index = index;
}

static void run_chase(uint64_t steps)
{
    chase(state.large, LINE_BYTES, steps);
}

static void run_reads(uint64_t steps)
{
    Region large = state.large;
    uint64_t line = state.index;
    for (state.index += steps; steps > 0; steps--, line++)
        (void)*(volatile uint64_t *)(large.start + (line * LINE_BYTES & (large.size - 1)));
}

/* Some CPUs do not write back lines of zeros, so it writes another value, beside the byte that chase() reads. */
static void run_writes(uint64_t steps)
{
    Region large = state.large;
    uint64_t line = state.index;
    for (state.index += steps; steps > 0; steps--, line++)
        ((volatile uint64_t *)(large.start + (line * LINE_BYTES & (large.size - 1))))[1] = line;
}

static const char *prepare_data_walks(void)
{
    return state.data_pages.start ? NULL : region_map_beyond_tlbs(NULL, 0, &state.data_pages);
}

static void run_read_walks(uint64_t steps)
{
    chase(state.data_pages, state.page, steps);
}

static char *next_page(Region region)
{
    state.index = NEXT_INDEX(state.index);
    return region.start + (state.index * state.page & (region.size - 1));
}

static void run_write_walks(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        *(volatile char *)next_page(state.data_pages) = 0;
}

static const char *prepare_code_walks(void)
{
    if (state.code_pages.start)
        return NULL;
    return need_machine_code() ?: region_map_beyond_tlbs(return_code, sizeof(return_code), &state.code_pages);
}

static void run_code_walks(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        call(next_page(state.code_pages));
}

/* One of the first `count` places, which must be a power of two. The generator's low bits would repeat so soon that a
 * prefetcher could learn them. */
static char *random_place(Region region, size_t count, size_t stride)
{
    state.index = NEXT_INDEX(state.index);
    return region.start + (state.index >> 40 & (count - 1)) * stride;
}

/* Each address depends on the last read, so that no two reads share a miss. */
static void read_at_random(Region region, size_t count, size_t stride, uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++) {
        uint8_t byte = *(volatile uint8_t *)random_place(region, count, stride);
        state.index += byte & 1;
    }
}

static const char *prepare_l1_hits(void)
{
    return region_map_filled(WITHIN_L1, &state.within_l1);
}

static void run_l1_hits(uint64_t steps)
{
    read_at_random(state.within_l1, state.within_l1.size / LINE_BYTES, LINE_BYTES, steps);
}

static const char *prepare_l2_hits(void)
{
    return region_map_within_l2(state.home, &state.within_l2);
}

static void run_l2_hits(uint64_t steps)
{
    read_at_random(state.within_l2, state.within_l2.size / LINE_BYTES, LINE_BYTES, steps);
}

static void run_read_tlb_hits(uint64_t steps)
{
    read_at_random(state.data_pages, WITHIN_TLB_PAGES, state.page, steps);
}

static void run_write_tlb_hits(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        *(volatile char *)random_place(state.data_pages, WITHIN_TLB_PAGES, state.page) = 0;
}

static void run_code_tlb_hits(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        call(random_place(state.code_pages, WITHIN_TLB_PAGES, state.page));
}

static const char *prepare_kernel(void)
{
    state.zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    return state.zeros < 0 ? "its load cannot open /dev/zero" : region_map(CLEARED_BYTES, &state.cleared);
}

static void run_kernel(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        if (read(state.zeros, state.cleared.start, state.cleared.size) < 0)
            return;
}

static const char *prepare_faults(void)
{
    return region_map(FAULT_PAGES * state.page, &state.fresh);
}

static void run_faults(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++) {
        if (step % FAULT_PAGES == 0)
            madvise(state.fresh.start, state.fresh.size, MADV_DONTNEED);
        *(volatile char *)(state.fresh.start + step % FAULT_PAGES * state.page) = 1;
    }
}

static const char *prepare_major_faults(void)
{
    return region_map_file(FILE_PAGES * state.page, &state.file, &state.file_pages);
}

static void run_major_faults(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++) {
        if (step % FILE_PAGES == 0) {
            madvise(state.file_pages.start, state.file_pages.size, MADV_DONTNEED);
            posix_fadvise(state.file, 0, 0, POSIX_FADV_DONTNEED);
        }
        (void)*(volatile char *)(state.file_pages.start + step % FILE_PAGES * state.page);
    }
}

static void run_sleeps(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_US}, NULL);
}

static const char *prepare_moves(void)
{
    return state.away < 0 ? "its load needs two CPUs" : NULL;
}

static void run_moves(uint64_t steps)
{
    for (uint64_t step = 0; step < steps; step++)
        move_to(step % 2 ? state.home : state.away);
}

static bool pass_byte(int from, int to)
{
    char byte = 0;
    return write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1;
}

static void run_handovers(uint64_t steps)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    pid_t partner = fork();
    close(ends[partner == 0]);
    int own = ends[partner != 0];
    char byte;
    if (partner == 0) {
        for (bool more = read(own, &byte, 1) == 1; more;)
            more = pass_byte(own, own);
        _exit(0);
    }
    for (bool more = partner > 0; more && steps > 0; steps--)
        more = pass_byte(own, own);
    close(own);
    if (partner > 0)
        waitpid(partner, NULL, 0);
}

const KnownLoad known_loads[LOAD_COUNT] = {
    [LOAD_IDLE] = {"idle", NULL, run_idle, 1, .sleeps = true},
    [LOAD_LOOP] = {"loop", need_machine_code, run_loop, 1000, .sleeps = false},
    [LOAD_BRANCHES] = {"branches", NULL, run_branches, 1000, .sleeps = false},
    [LOAD_JUMPS] = {"jumps", prepare_jumps, run_jumps, JUMPS, .sleeps = false},
    [LOAD_MICROCODE] = {"microcode", need_x86, run_microcode, 1000, .sleeps = false},
    [LOAD_REWRITES] = {"rewrites", prepare_rewrites, run_rewrites, 1000, .sleeps = false},
    [LOAD_CHASE] = {"chase", prepare_large, run_chase, 1000, .sleeps = false},
    [LOAD_READS] = {"reads", prepare_large, run_reads, 1000, .sleeps = false},
    [LOAD_WRITES] = {"writes", prepare_large, run_writes, 1000, .sleeps = false},
    [LOAD_READ_WALKS] = {"read-walks", prepare_data_walks, run_read_walks, 1000, .sleeps = false},
    [LOAD_WRITE_WALKS] = {"write-walks", prepare_data_walks, run_write_walks, 1000, .sleeps = false},
    [LOAD_CODE_WALKS] = {"code-walks", prepare_code_walks, run_code_walks, 1000, .sleeps = false},
    [LOAD_L1_HITS] = {"l1-hits", prepare_l1_hits, run_l1_hits, 1000, .sleeps = false},
    [LOAD_L2_HITS] = {"l2-hits", prepare_l2_hits, run_l2_hits, 1000, .sleeps = false},
    [LOAD_READ_TLB_HITS] = {"read-tlb-hits", prepare_data_walks, run_read_tlb_hits, 1000, .sleeps = false},
    [LOAD_WRITE_TLB_HITS] = {"write-tlb-hits", prepare_data_walks, run_write_tlb_hits, 1000, .sleeps = false},
    [LOAD_CODE_TLB_HITS] = {"code-tlb-hits", prepare_code_walks, run_code_tlb_hits, 1000, .sleeps = false},
    [LOAD_KERNEL] = {"kernel", prepare_kernel, run_kernel, 10, .sleeps = false},
    [LOAD_FAULTS] = {"faults", prepare_faults, run_faults, FAULT_PAGES, .sleeps = false},
    [LOAD_MAJOR_FAULTS] = {"major-faults", prepare_major_faults, run_major_faults, FILE_PAGES, .sleeps = true},
    [LOAD_SLEEPS] = {"sleeps", NULL, run_sleeps, 100, .sleeps = true},
    [LOAD_MOVES] = {"moves", prepare_moves, run_moves, 20, .sleeps = true},
    [LOAD_HANDOVERS] = {"handovers", NULL, run_handovers, 1000, .sleeps = false},
};
