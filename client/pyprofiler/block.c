#include "client/pyprofiler/block.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "client/pyprofiler/profiler.h"

/* Where the kernel has no descriptors for processes, or a sandbox refuses them. */
#define EXIT_POLL_MS 100

typedef struct {
    pid_t pid;
    int pidfd;
} ProfiledProgram;

static bool has_exited(const ProfiledProgram *program)
{
    if (program->pidfd >= 0)
        return poll(&(struct pollfd){.fd = program->pidfd, .events = POLLIN}, 1, 0) > 0;
    ProcStat stat;
    SCOPED(closedir) DIR *proc = opendir("/proc");
    return !proc || !proc_stat(dirfd(proc), program->pid, &stat) || stat.state == 'Z';
}

/* Returns false if the program exits first. */
static bool wait_readable(const ProfiledProgram *program, int fd)
{
    while (!has_exited(program)) {
        struct pollfd watched[] = {{.fd = fd, .events = POLLIN}, {.fd = program->pidfd, .events = POLLIN}};
        poll(watched, LENGTH_OF(watched), program->pidfd >= 0 ? -1 : EXIT_POLL_MS);
        if (watched[0].revents)
            return true;
    }
    return false;
}

/* Anyone may connect to the socket, and only the program is served. Returns -1 if it exits first. */
static int accept_program(const ProfiledProgram *program)
{
    while (wait_readable(program, STDIN_FILENO)) {
        SCOPED(close) int fd = accept4(STDIN_FILENO, NULL, NULL, SOCK_CLOEXEC);
        struct ucred peer = {0};
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
        if (peer.pid == program->pid)
            return STEAL_FD(fd);
    }
    return -1;
}

static void serve(const ProfiledProgram *program, int frequency_hz, bool tasks)
{
    SCOPED(close) int first = accept_program(program);
    SCOPED(varlink_reader_done) VarlinkReader reader = {.socket = first, .limit = VARLINK_MAX_CALL_BYTES};
    SCOPED(json_decref) json_t *destination = NULL;
    Error ignored;
    if (first < 0 || dprintf(first, "%d\n", getpid()) < 0 || varlink_read(&reader, &destination, &ignored) <= 0)
        return;
    SCOPED(python_summary_done) PythonSummary summary = {0};
    PythonProfiler *profiler =
        python_profiler_start(&(PythonRequest){.pids = {&(pid_t){program->pid}, 1},
                                               .earlier_children = true,
                                               .frequency_hz = frequency_hz,
                                               .tasks = tasks,
                                               .socket = json_get_string(destination, "socket"),
                                               .session = json_get_string(destination, "session"),
                                               .owns_session = json_get_bool(destination, "own"),
                                               .summary = &summary});
    shutdown(first, SHUT_RDWR);

    int second = accept_program(program);
    SCOPED(fclose) FILE *reply = second >= 0 ? fdopen(second, "w") : NULL;
    python_profiler_report(profiler, json_get_string(destination, "unstored") ?: "", reply ?: stderr);
    if (reply && shutdown(second, SHUT_WR) == 0)
        wait_readable(program, second);
}

int block_profile(pid_t pid, int frequency_hz, bool tasks, Error *error)
{
    ProfiledProgram program = {pid, syscall(SYS_pidfd_open, pid, 0)};
    /* Whatever ends the program, this stays to store the last samples. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* So it is no child of the program, whose wait() might otherwise find it. */
    pid_t detached = fork();
    if (detached < 0)
        return error_set(error, -errno, "cannot start a process: %m");
    if (detached == 0) {
        setpgid(0, 0);
        serve(&program, frequency_hz, tasks);
    }
    close_scoped(&program.pidfd);
    return 0;
}
