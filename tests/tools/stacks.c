/* Does the steps that its arguments name, in order. Each gives a profile something known to find.
 *
 *   deep=KIB        spins for 150 ms below that much stack
 *   maze=MS         spins at the end of ever new paths of calls, in needle() or needle_case()
 *   early=MS        spins in early(), through shared()
 *   late=MS         spins in late(), through shared()
 *   faults          takes 90% of its page faults quickly in burst(), and 10% slowly in trickle()
 *   naps            sleeps 100 ms in short_nap() and 300 ms in long_nap()
 *   threads         spins 300 ms in a thread "major", and 100 ms in a thread "minor"
 *   jit=N           spins for 100 ms in generated function N, which is 0 or 1. Only on x86-64
 *   map=A[,B]       writes its perf map over, with these names for the generated functions
 *   newmap=A[,B]    the same, as a new file
 *   memfd           has its generated code in a memfd; before any jit or map
 *   user=UID        becomes that user
 *   fork            goes on in a child, and waits for it
 *   leave           goes on in another thread, while the first exits
 *   wait            prints a line, and reads one
 */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa)) /* NOLINT(clang-diagnostic-unknown-attributes): GCC builds this. */
#define MAZE_DEPTH 60
#define PAGE 4096
#define FUNCTION_BYTES 16

static volatile unsigned long sink;
static unsigned char *code;

static long long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void count(long steps)
{
    for (long i = 0; i < steps; i++)
        sink++;
}

static KEPT void shared(long milliseconds)
{
    for (long long end = cpu_us() + 1000 * milliseconds; cpu_us() < end;)
        count(100000);
}

/* Each function does something after its last call, so that the compiler makes no jump of it. */
static KEPT void early(long milliseconds)
{
    shared(milliseconds);
    sink++;
}

static KEPT void late(long milliseconds)
{
    shared(milliseconds);
    sink++;
}

static KEPT void deep(long kibibytes)
{
    volatile char room[1000];
    room[0] = 1;
    if (kibibytes > 0)
        deep(kibibytes - 1);
    else
        shared(150);
    sink += room[0];
}

static KEPT void needle(void)
{
    count(30000);
}

static KEPT void needle_case(void)
{
    count(20000);
}

static KEPT void turn_right(int depth);

static KEPT void turn_left(int depth)
{
    if (depth == 0)
        needle();
    else
        (random() & 1 ? turn_left : turn_right)(depth - 1);
    sink++;
}

static KEPT void turn_right(int depth)
{
    if (depth == 0)
        needle_case();
    else
        (random() & 1 ? turn_left : turn_right)(depth - 1);
    sink++;
}

static KEPT void burst(char *memory, long pages)
{
    for (long i = 0; i < pages; i++)
        memory[i * PAGE] = 1;
}

static KEPT void trickle(char *memory, long pages)
{
    for (long i = 0; i < pages; i++) {
        memory[i * PAGE] = 1;
        for (long long end = cpu_us() + 50; cpu_us() < end;)
            count(1000);
    }
}

static void take_faults(void)
{
    const long pages = 9000;
    char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    trickle(memory, pages);
    for (int i = 0; i < 9; i++) {
        madvise(memory, pages * PAGE, MADV_DONTNEED);
        burst(memory, pages);
    }
}

static KEPT void short_nap(void)
{
    sink += usleep(100000);
}

static KEPT void long_nap(void)
{
    sink += usleep(300000);
}

static void *spin_as(void *name)
{
    pthread_setname_np(pthread_self(), name);
    shared(strcmp(name, "major") == 0 ? 300 : 100);
    return NULL;
}

static void run_threads(void)
{
    pthread_t major, minor;
    pthread_create(&major, NULL, spin_as, "major");
    pthread_create(&minor, NULL, spin_as, "minor");
    pthread_join(major, NULL);
    pthread_join(minor, NULL);
}

static void generate(int fd)
{
    /* push rbp; mov rbp, rsp; dec rdi; jnz back; pop rbp; ret */
    static const unsigned char function[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    if (code || (fd >= 0 && ftruncate(fd, PAGE) < 0))
        return;
    code =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    memcpy(code, function, sizeof(function));
    memcpy(code + FUNCTION_BYTES, function, sizeof(function));
}

static KEPT void run_generated(long number)
{
    generate(-1);
    for (long long end = cpu_us() + 100000; cpu_us() < end;)
        ((void (*)(long))(code + number * FUNCTION_BYTES))(1000000);
}

static void write_map(char *names, int as_new_file)
{
    char path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    if (as_new_file)
        unlink(path);
    generate(-1);
    FILE *map = fopen(path, "w");
    for (unsigned char *start = code; map && names; start += FUNCTION_BYTES)
        fprintf(map, "%p %x %s\n", (void *)start, FUNCTION_BYTES, strsep(&names, ","));
    if (!map || fclose(map) != 0)
        exit(1);
}

static void *run_steps(void *words);

/* The steps that change which task goes on. */
static void change_task(const char *step, long amount, char **rest)
{
    pthread_t thread;
    if (strcmp(step, "user") == 0 && setresuid(amount, amount, amount) < 0)
        exit(1);
    if (strcmp(step, "fork") == 0 && fork() > 0)
        exit(wait(NULL) < 0);
    if (strcmp(step, "leave") == 0 && pthread_create(&thread, NULL, run_steps, rest) == 0)
        pthread_exit(NULL);
}

static KEPT void *run_steps(void *words)
{
    for (char **word = words; *word; word++) {
        char *value = *word;
        const char *step = strsep(&value, "=");
        long amount = value ? strtol(value, NULL, 10) : 0;
        if (strcmp(step, "deep") == 0) {
            deep(amount);
        } else if (strcmp(step, "maze") == 0) {
            for (long long end = cpu_us() + 1000 * amount; cpu_us() < end;)
                turn_left(MAZE_DEPTH);
        } else if (strcmp(step, "early") == 0 || strcmp(step, "late") == 0) {
            (*step == 'e' ? early : late)(amount);
        } else if (strcmp(step, "faults") == 0) {
            take_faults();
        } else if (strcmp(step, "naps") == 0) {
            short_nap();
            long_nap();
        } else if (strcmp(step, "threads") == 0) {
            run_threads();
        } else if (strcmp(step, "jit") == 0) {
            run_generated(amount);
        } else if (strcmp(step, "map") == 0 || strcmp(step, "newmap") == 0) {
            write_map(value, *step == 'n');
        } else if (strcmp(step, "memfd") == 0) {
            generate(memfd_create("code", 0));
        } else if (strcmp(step, "wait") == 0) {
            if (puts("ready") < 0 || fflush(stdout) != 0 || getchar() == EOF)
                break;
        } else {
            change_task(step, amount, word + 1);
        }
    }
    exit(0);
}

int main(int argc, char **argv)
{
    sink = argc;
    return run_steps(argv + 1) != NULL;
}
