/* Starts so many processes a second in a cgroup. Prints "ready",
 * and when standard input closes, how many it started. */
#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "tests/bench/join.h"

int main(int argc, char **argv)
{
    long rate = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (rate <= 0)
        errx(2, "usage: storm CGROUP_DIR PROCESSES_A_SECOND");
    join_cgroup(argv[1]);
    puts("ready");
    fflush(stdout);

    int64_t began_ns = clock_ns(CLOCK_MONOTONIC), started = 0;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    for (;;) {
        bool is_behind = started < (clock_ns(CLOCK_MONOTONIC) - began_ns) / NS_PER_MS * rate / 1000;
        if (poll(&input, 1, is_behind ? 0 : 1) != 0)
            break;
        if (!is_behind)
            continue;
        pid_t child;
        errno = posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, (char *[]){NULL});
        if (errno != 0)
            err(1, "cannot start /bin/true");
        started++;
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
    while (wait(NULL) > 0)
        continue;
    printf("%lld\n", (long long)started);
    return 0;
}
