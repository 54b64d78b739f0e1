#include "client/measure/launcher.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "lib/strings.h"
#include "lib/text.h"

#define MAX_SHOWN_BYTES 2000

int launcher_open(LaunchOptions options, bool repeated, Launcher *ret, Error *error)
{
    SCOPED(close) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    SCOPED(close) int errors_fd = options.output == STREAMS_HIDDEN ? memfd_create("errors", MFD_CLOEXEC) : -1;
    if (null_fd < 0 || (options.output == STREAMS_HIDDEN && errors_fd < 0))
        return error_set(error, -errno, "cannot open the command's streams: %m");
    SignalRelay relay;
    int r = relay_open(&relay, error);
    if (r < 0)
        return r;
    *ret = (Launcher){.options = options,
                      .relay = relay,
                      .input = input_new(options.input, repeated),
                      .null_fd = STEAL_FD(null_fd),
                      .errors_fd = STEAL_FD(errors_fd)};
    return 0;
}

void launcher_done(Launcher *launcher)
{
    if (launcher->relay.fd < 0)
        return;
    relay_done(&launcher->relay);
    input_done(&launcher->input);
    free(launcher->earlier.items);
    close(launcher->null_fd);
    close_scoped(&launcher->errors_fd);
}

int launcher_fork(Launcher *launcher, char *const *argv, bool gets_input, Child *ret, Error *error)
{
    int streams[] = {launcher->null_fd, -1, -1};
    if (launcher->options.output == STREAMS_TO_STDERR)
        streams[STDOUT_FILENO] = STDERR_FILENO;
    if (launcher->options.output == STREAMS_HIDDEN) {
        streams[STDOUT_FILENO] = launcher->null_fd;
        streams[STDERR_FILENO] = launcher->errors_fd;
        lseek(launcher->errors_fd, 0, SEEK_SET);
        int truncated = ftruncate(launcher->errors_fd, 0);
        if (truncated < 0)
            return error_set(error, -errno, "cannot open the command's streams: %m");
    }
    int r = gets_input ? input_begin_run(&launcher->input, &streams[STDIN_FILENO], error) : 0;
    if (r < 0)
        return r;
    orphans_begin_run(&launcher->earlier);
    return child_fork(argv, &launcher->relay, streams, ret, error);
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_S + time.tv_usec * NS_PER_US;
}

/* Waits for every child that has ended. An orphan's times are part of the run's, as its counts are. */
static void reap(Launcher *launcher, Child *child, ChildExit *exit)
{
    for (;;) {
        int status = 0;
        struct rusage usage;
        pid_t pid = wait4(-1, &status, WNOHANG, &usage);
        if (pid <= 0)
            return;
        if (pid == child->pid) {
            exit->wall_ns = clock_ns(CLOCK_MONOTONIC) - child->started_ns;
            exit->signalled = WIFSIGNALED(status);
            exit->status = exit->signalled ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            exit->exec_errno = child_forget(child);
        }
        bool is_of_run = orphans_note_exit(&launcher->earlier, pid);
        if (!is_of_run)
            continue;
        exit->user_ns += timeval_ns(usage.ru_utime);
        exit->system_ns += timeval_ns(usage.ru_stime);
        exit->maxrss_bytes = MAX(exit->maxrss_bytes, usage.ru_maxrss * INT64_C(1024));
    }
}

/* Returns when the child may have exited, or -ETIME once its time is over. */
static int wait_once(Launcher *launcher, const Child *child, const LaunchWatch *watch, Error *error)
{
    int64_t timeout_ns = launcher->options.timeout_ns;
    int64_t left_ns = child->started_ns + timeout_ns - clock_ns(CLOCK_MONOTONIC);
    if (timeout_ns > 0 && left_ns <= 0)
        return -ETIME;
    struct timespec left = timespec_from_ns(left_ns);
    struct pollfd watched[] = {{.fd = launcher->relay.fd, .events = POLLIN},
                               {.fd = watch ? watch->fd : -1, .events = POLLIN},
                               input_watch(&launcher->input)};
    ppoll(watched, LENGTH_OF(watched), timeout_ns > 0 ? &left : NULL, NULL);
    relay_pass_on(&launcher->relay, child->pid);
    if (watch && watched[1].revents)
        watch->on_readable(watch->context);
    return watched[2].revents ? input_feed(&launcher->input, error) : 0;
}

int launcher_run(Launcher *launcher, Child *child, const LaunchWatch *watch, ChildExit *ret, Error *error)
{
    *ret = (ChildExit){0};
    child_release(child);
    int r = 0;
    while (r == 0 && child->pid > 0) {
        r = wait_once(launcher, child, watch, error);
        reap(launcher, child, ret);
    }
    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitid(P_PID, child->pid, &(siginfo_t){0}, WEXITED | WNOWAIT));
        reap(launcher, child, ret);
        orphans_kill(&launcher->earlier);
        ret->timed_out = r == -ETIME;
        ret->status = EXIT_TIMED_OUT;
    }
    input_end_run(&launcher->input);
    ret->outlived = orphans_remain(&launcher->earlier);
    reap(launcher, child, ret);
    return r == -ETIME ? 0 : r;
}

void launcher_show_errors(const Launcher *launcher)
{
    if (launcher->errors_fd < 0)
        return;
    char text[MAX_SHOWN_BYTES + 1] = "";
    off_t size = lseek(launcher->errors_fd, 0, SEEK_END);
    ssize_t got = pread(launcher->errors_fd, text, MAX_SHOWN_BYTES, MAX(size - MAX_SHOWN_BYTES, 0));
    SCOPED(strings_done) Strings lines = {0};
    if (got > 0)
        strings_split(&lines, text, "\n");
    ARRAY_FOREACH (line, lines) {
        SCOPED(free) char *printable = text_printable(*line);
        fprintf(stderr, "%s\n", printable);
    }
}
