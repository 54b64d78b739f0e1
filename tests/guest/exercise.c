/* Loads for the guests, whose counts are known.
 *   exercise loop N    stops itself; once continued, runs N instructions (arm64) and stops again
 *   exercise hold N    pins N counters on CPU 0, as the NMI watchdog would, and stops itself
 *   exercise pin N     pins N counters to itself, as KVM does, and runs until they are in error; then it fails
 *   exercise touch N   stops itself; once continued, touches N pages and stops again
 *   exercise call N    stops itself; once continued, calls getppid() N times and stops again */
#include <err.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void loop(unsigned long instructions)
{
#ifdef __aarch64__
    unsigned long rounds = instructions / 2;
    raise(SIGSTOP);
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
    raise(SIGSTOP);
#else
    errx(EXIT_FAILURE, "a loop of %lu instructions is written for arm64 only", instructions);
#endif
}

static void hold(unsigned long counters)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .config = PERF_COUNT_HW_CPU_CYCLES, .pinned = 1};
    for (unsigned long i = 0; i < counters; i++)
        if (syscall(SYS_perf_event_open, &attr, /* pid */ -1, /* cpu */ 0, /* leader */ -1, /* flags */ 0) < 0)
            err(EXIT_FAILURE, "cannot pin a counter");
    raise(SIGSTOP);
}

static void pin(unsigned long counters)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .config = PERF_COUNT_HW_CPU_CYCLES, .pinned = 1};
    int last = -1;
    for (unsigned long i = 0; i < counters; i++)
        last = (int)syscall(SYS_perf_event_open, &attr, /* pid */ 0, /* cpu */ -1, /* leader */ -1, /* flags */ 0);
    /* An event that is in error reads as empty. */
    for (unsigned long long count; read(last, &count, sizeof(count)) > 0;)
        continue;
    errx(EXIT_FAILURE, "the pinned event has stopped counting");
}

static void touch(unsigned long pages)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map %lu pages", pages);
    madvise(memory, pages * page, MADV_NOHUGEPAGE);
    raise(SIGSTOP);
    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    raise(SIGSTOP);
}

static void call(unsigned long times)
{
    raise(SIGSTOP);
    for (unsigned long i = 0; i < times; i++)
        syscall(SYS_getppid);
    raise(SIGSTOP);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(unsigned long);
    } loads[] = {{"loop", loop}, {"hold", hold}, {"pin", pin}, {"touch", touch}, {"call", call}};

    for (size_t i = 0; argc == 3 && i < sizeof(loads) / sizeof(loads[0]); i++)
        if (strcmp(argv[1], loads[i].name) == 0) {
            loads[i].run(strtoul(argv[2], NULL, 10));
            return EXIT_SUCCESS;
        }
    errx(2, "usage: exercise loop|hold|pin|touch|call N");
}
