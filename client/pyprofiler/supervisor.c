#include "client/pyprofiler/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/buffer.h"
#include "lib/clock.h"
#include "lib/log.h"

#define MAX_VARIABLE_BYTES 4096
/* systemd signals a service's main process, and then the others. */
#define WITNESS_WAIT_NS (10 * NS_PER_MS)

__attribute__((noreturn)) static void become_program(char *const *argv, pid_t parent, int start_socket)
{
    /* SIGKILL cannot be passed on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    static char variables[MAX_VARIABLE_BYTES];
    ssize_t size = TEMP_FAILURE_RETRY(read(start_socket, variables, sizeof(variables) - 1));
    if (size <= 0)
        _exit(EXIT_FAILED);
    for (char *variable = variables; *variable; variable += strlen(variable) + 1)
        putenv(variable);
    /* systemd names in these the process for which it has opened sockets and set a watchdog. */
    static const char *const naming_pid[] = {"LISTEN_PID", "WATCHDOG_PID"};
    for (size_t i = 0; i < LENGTH_OF(naming_pid); i++)
        if (atoi(getenv(naming_pid[i]) ?: "0") == parent)
            setenv(naming_pid[i], xasprintf("%d", getpid()), /* overwrite */ true);
    execvp(argv[0], argv);
    log_error("cannot run '%s': %m", argv[0]);
    _exit(errno == ENOENT ? 127 : 126);
}

/* So that the other end of a pipe sees it closed when the program closes it. */
static void keep_only(int kept)
{
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    closefrom(kept + 1);
}

int supervisor_fork(char *const *argv, Supervisor *ret, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot start '%s': %m", argv[0]);
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start '%s': %m", argv[0]);
    if (pid == 0) {
        close(ends[0]);
        become_program(argv, parent, ends[1]);
    }
    /* If it were ignored, the kernel would discard the child's status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    keep_only(ends[0]);
    *ret = (Supervisor){.pid = pid, .start_socket = ends[0]};
    return 0;
}

/* A signal to the whole process group or cgroup has reached the program already, and one to pmuctl alone has not, but
 * they look the same. The witness is a process that nobody signals alone, and says whether it got the signal too. */
__attribute__((noreturn)) static void become_witness(int socket)
{
    prctl(PR_SET_NAME, "signal-witness", 0, 0, 0);
    close(STDERR_FILENO);
    keep_only(socket);
    for (int number; recv(socket, &number, sizeof(number), 0) == sizeof(number);) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        struct timespec timeout = timespec_from_ns(WITNESS_WAIT_NS);
        bool seen = TEMP_FAILURE_RETRY(sigtimedwait(&one, NULL, &timeout)) == number;
        send(socket, &seen, sizeof(seen), MSG_NOSIGNAL);
    }
    _exit(0);
}

void supervisor_catch_signals(Supervisor *supervisor)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        become_witness(ends[1]);
    close(ends[1]);
    supervisor->witness = MAX(pid, 0);
    supervisor->witness_socket = ends[0];
}

static bool witness_got(const Supervisor *supervisor, int number)
{
    bool seen = false;
    if (supervisor->witness && send(supervisor->witness_socket, &number, sizeof(number), MSG_NOSIGNAL) > 0)
        recv(supervisor->witness_socket, &seen, sizeof(seen), 0);
    return seen;
}

/* Takes the signal's default action, whatever pmuctl does with it otherwise. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

/* Returns true once the program has ended. */
static bool follow_state(const Supervisor *supervisor, int *ret_status)
{
    while (waitpid(supervisor->pid, ret_status, WNOHANG | WUNTRACED) > 0) {
        if (!WIFSTOPPED(*ret_status))
            return true;
        /* A shell waits for its job to stop. Whoever sends SIGSTOP to the program will continue only the program. */
        if (WSTOPSIG(*ret_status) != SIGSTOP)
            suffer(WSTOPSIG(*ret_status));
    }
    return false;
}

static int wait_and_relay(const Supervisor *supervisor)
{
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        siginfo_t info;
        int status = 0, number = sigwaitinfo(&all, &info);
        if (number == SIGCHLD && follow_state(supervisor, &status))
            return status;
        if (number < 0 || number == SIGCHLD || witness_got(supervisor, number))
            continue;
        bool for_parent = info.si_code == SI_USER && info.si_pid == supervisor->pid;
        pid_t target = for_parent ? getppid() : supervisor->pid;
        if (target > 0)
            kill(target, number);
    }
}

static void end_witness(Supervisor *supervisor)
{
    if (!supervisor->witness)
        return;
    kill(supervisor->witness, SIGKILL);
    waitpid(EXCHANGE(supervisor->witness, 0), NULL, 0);
    close(supervisor->witness_socket);
}

int supervisor_run(Supervisor *supervisor, const Strings *variables)
{
    SCOPED(buffer_done) Buffer packet = {0};
    ARRAY_FOREACH (variable, *variables)
        buffer_add_bytes(&packet, *variable, strlen(*variable) + 1);
    buffer_add_char(&packet, '\0');
    send(supervisor->start_socket, packet.items, packet.count, MSG_NOSIGNAL);
    close(supervisor->start_socket);
    /* It may have been killed before SIGCHLD was kept. */
    int status = 0;
    if (!follow_state(supervisor, &status))
        status = wait_and_relay(supervisor);
    end_witness(supervisor);
    return status;
}

void supervisor_cancel(Supervisor *supervisor)
{
    close(supervisor->start_socket);
    waitpid(supervisor->pid, NULL, 0);
}

int supervisor_pass_on(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0); /* The core that matters is the program's. */
    suffer(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
