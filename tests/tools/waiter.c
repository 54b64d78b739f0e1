/* Loads that wait for a CPU in different ways: waiter KIND MS. Each stops itself; once continued, it works for so many
 * milliseconds and stops again, with all its threads still there.
 *   pinned     spins on the first CPU that it may use
 *   migrating  spins while another thread moves it from CPU to CPU, whether it is running or waiting
 *   threaded   spins in eight threads, with a nap now and then
 *   sleeping   mostly sleeps */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 8

typedef struct {
    const char *name;
    int threads;
    double spin_ms;
    useconds_t nap_us;
} WaiterKind;

static const WaiterKind kinds[] = {
    {"pinned", 1, 1, 0}, {"migrating", 1, 1, 0}, {"threaded", MAX_THREADS, 6, 9000}, {"sleeping", 1, 0.3, 2000}};

static const WaiterKind *kind;
static pthread_barrier_t barrier;
static double end_ms;
static int cpus[2];

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void *work(void *unused)
{
    pthread_barrier_wait(&barrier);
    while (now_ms() < end_ms) {
        for (double until_ms = now_ms() + kind->spin_ms; now_ms() < until_ms;) {
        }
        if (kind->nap_us > 0)
            usleep(kind->nap_us);
    }
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static void pin(pthread_t thread, int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (pthread_setaffinity_np(thread, sizeof(one), &one) != 0)
        errx(EXIT_FAILURE, "cannot move a thread to CPU %d", cpu);
}

static void choose_cpus(void)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            cpus[found++] = cpus[1] = cpu;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof(kinds) / sizeof(kinds[0]); i++)
        kind = strcmp(argv[1], kinds[i].name) == 0 ? &kinds[i] : kind;
    if (!kind)
        errx(2, "usage: waiter pinned|migrating|threaded|sleeping MS");
    choose_cpus();
    pthread_t threads[MAX_THREADS] = {0};
    pthread_barrier_init(&barrier, NULL, kind->threads + 1);
    for (int i = 0; i < kind->threads; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    if (strcmp(kind->name, "pinned") == 0)
        pin(threads[0], cpus[0]);

    raise(SIGSTOP);
    end_ms = now_ms() + strtod(argv[2], NULL);
    pthread_barrier_wait(&barrier);
    for (int turn = 0; strcmp(kind->name, "migrating") == 0 && now_ms() < end_ms; turn++) {
        pin(threads[0], cpus[turn % 2]);
        usleep(7000);
    }
    pthread_barrier_wait(&barrier);
    raise(SIGSTOP);
    return EXIT_SUCCESS;
}
