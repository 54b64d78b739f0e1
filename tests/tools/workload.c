/* A process whose work is known. It obeys one command a line from standard input, answers each with "done", and
 * ends with its input:
 *
 *     touch PAGES    fault in this many fresh pages      spin MS     use this much CPU time
 *     threads N      start N more threads                each PAGES  every such thread touches this many pages
 *     cpu N          move to this CPU                    duty PERMILLE  want this much of a CPU until the next command
 *
 * With arguments it obeys those and ends: workload touch 1000 spin 20 */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 1024

static sem_t wake[MAX_THREADS], finished;
static long thread_count, pages_each;

static void touch(long pages)
{
    long page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(1);
    madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap((void *)memory, pages * page);
}

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void spin_for(double milliseconds)
{
    for (double end = cpu_ms() + milliseconds; cpu_ms() < end;)
        for (volatile int i = 0; i < 10000; i++) {
        }
}

static void spin(long milliseconds)
{
    spin_for(milliseconds);
}

static void work_part_time(long permille)
{
    const double period_ms = permille < 10 ? 200 : 20;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    do
        spin_for(period_ms * permille / 1000);
    while (poll(&input, 1, period_ms * (1000 - permille) / 1000) == 0);
}

static void *run_thread(void *semaphore)
{
    while (sem_wait(semaphore) == 0) {
        touch(pages_each);
        sem_post(&finished);
    }
    return NULL;
}

static void add_threads(long count)
{
    for (; count > 0 && thread_count < MAX_THREADS; count--, thread_count++) {
        pthread_t thread;
        sem_init(&wake[thread_count], 0, 0);
        if (pthread_create(&thread, NULL, run_thread, &wake[thread_count]) != 0)
            exit(1);
    }
}

static void touch_in_each_thread(long pages)
{
    pages_each = pages;
    for (long i = 0; i < thread_count; i++)
        sem_post(&wake[i]);
    for (long i = 0; i < thread_count; i++)
        sem_wait(&finished);
}

static void move_to(long cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof(one), &one) < 0)
        exit(1);
}

static void obey(const char *name, const char *amount)
{
    static const struct {
        const char *name;
        void (*run)(long amount);
    } commands[] = {{"touch", touch}, {"spin", spin},          {"threads", add_threads}, {"each", touch_in_each_thread},
                    {"cpu", move_to}, {"duty", work_part_time}};
    for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            commands[i].run(strtol(amount, NULL, 10));
            return;
        }
    }
    exit(2);
}

int main(int argc, char **argv)
{
    sem_init(&finished, 0, 0);
    setbuf(stdin, NULL); /* A command that was read ahead would not end a duty. */
    for (int i = 1; i + 1 < argc; i += 2)
        obey(argv[i], argv[i + 1]);
    for (char name[32], amount[32]; argc == 1 && scanf("%31s %31s", name, amount) == 2; fflush(stdout)) {
        obey(name, amount);
        puts("done");
    }
    return 0;
}
