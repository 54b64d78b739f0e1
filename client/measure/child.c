#include "client/measure/child.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "lib/clock.h"
#include "lib/strings.h"

int relay_open(SignalRelay *ret, Error *error)
{
    static const int relayed[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < LENGTH_OF(relayed); i++) {
        struct sigaction action;
        /* A signal that pmuctl was started to ignore, as by nohup, stays ignored. */
        if (sigaction(relayed[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, relayed[i]);
    }
    *ret = (SignalRelay){.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (ret->fd < 0)
        return error_set(error, -errno, "cannot watch for signals: %m");
    sigprocmask(SIG_BLOCK, &signals, &ret->mask);
    /* If it were ignored, the kernel would discard the child's status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &ret->on_child);
    return 0;
}

static void restore_signals(const SignalRelay *relay)
{
    sigaction(SIGCHLD, &relay->on_child, NULL);
    sigprocmask(SIG_SETMASK, &relay->mask, NULL);
}

void relay_pass_on(SignalRelay *relay, pid_t pid)
{
    for (struct signalfd_siginfo info; read(relay->fd, &info, sizeof(info)) == sizeof(info);) {
        if (info.ssi_signo == SIGCHLD)
            continue;
        if (info.ssi_signo != SIGUSR1 && info.ssi_signo != SIGUSR2)
            relay->received = info.ssi_signo;
        /* The terminal's own signals have reached the command already. */
        if (pid > 0 && info.ssi_code != SI_KERNEL)
            kill(pid, info.ssi_signo);
    }
}

bool relay_interrupted(SignalRelay *relay)
{
    relay_pass_on(relay, 0);
    return relay->received != 0;
}

void relay_done(SignalRelay *relay)
{
    if (relay->fd < 0)
        return;
    relay_pass_on(relay, 0);
    close(STEAL_FD(relay->fd));
    restore_signals(relay);
}

__attribute__((noreturn)) static void become_command(char *const *argv, const SignalRelay *relay, const int streams[3],
                                                     int start_socket)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (streams[fd] >= 0)
            dup2(streams[fd], fd);
    char go;
    if (TEMP_FAILURE_RETRY(read(start_socket, &go, 1)) != 1)
        _exit(EXIT_FAILED);
    restore_signals(relay);
    execvp(argv[0], argv);
    int cause = errno;
    send(start_socket, &cause, sizeof(cause), MSG_NOSIGNAL);
    _exit(cause == ENOENT ? 127 : 126);
}

int child_fork(char *const *argv, const SignalRelay *relay, const int streams[3], Child *ret, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot start '%s': %m", argv[0]);
    SCOPED(close) int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start '%s': %m", argv[0]);
    if (pid == 0) {
        close(ours);
        become_command(argv, relay, streams, theirs);
    }
    *ret = (Child){.pid = pid, .start_socket = STEAL_FD(ours)};
    return 0;
}

void child_release(Child *child)
{
    assert(child->pid > 0 && child->started_ns == 0);
    child->started_ns = clock_ns(CLOCK_MONOTONIC);
    send(child->start_socket, "", 1, MSG_NOSIGNAL);
}

void child_done(Child *child)
{
    if (child->pid == 0)
        return;
    close(child->start_socket);
    waitpid(EXCHANGE(child->pid, 0), NULL, 0);
}

int child_forget(Child *child)
{
    int exec_errno = 0;
    recv(child->start_socket, &exec_errno, sizeof(exec_errno), MSG_DONTWAIT);
    close(child->start_socket);
    child->pid = 0;
    return exec_errno;
}

static bool file_is_setuid(const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) < 0 || statvfs(path, &mount) < 0 || mount.f_flag & ST_NOSUID)
        return false;
    return (file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
           (file.st_mode & S_ISGID && file.st_gid != getegid()) ||
           (geteuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

char *command_locate(const char *name)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    SCOPED(strings_done) Strings folders = {0};
    strings_split(&folders, getenv("PATH") ?: "/bin:/usr/bin", ":");
    ARRAY_FOREACH (folder, folders) {
        SCOPED(free) char *path = xasprintf("%s/%s", *folder, name);
        if (access(path, X_OK) == 0)
            return STEAL(path);
    }
    return NULL;
}

bool command_is_setuid(const char *name)
{
    SCOPED(free) char *path = command_locate(name);
    return path && file_is_setuid(path);
}
