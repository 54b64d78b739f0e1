/* A fleet of containers: one process in each cgroup. The first BUSY of them wake every 20 ms and touch a few fresh
 * pages; the rest sleep. Prints "ready", and ends when standard input closes. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/bench/join.h"

#define WAKE_EVERY_MS 20
#define MAX_PAGES 32

static void touch(size_t pages)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap(memory, pages * page);
}

static void live(unsigned seed, bool busy)
{
    srandom(seed);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&input, 1, busy ? WAKE_EVERY_MS : -1) == 0)
        touch(1 + random() % MAX_PAGES);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: fleet BUSY CGROUP_DIR...");
    int joined[2];
    if (pipe(joined) < 0)
        err(1, "pipe");
    for (int i = 2; i < argc; i++) {
        pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child > 0)
            continue;
        join_cgroup(argv[i]);
        if (write(joined[1], "", 1) != 1)
            err(1, "write");
        close(joined[1]);
        live(i, i - 2 < strtol(argv[1], NULL, 10));
        return 0;
    }

    close(joined[1]);
    char byte;
    for (int i = 2; i < argc; i++)
        if (read(joined[0], &byte, 1) != 1)
            errx(1, "a process could not join its cgroup");
    puts("ready");
    fflush(stdout);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
