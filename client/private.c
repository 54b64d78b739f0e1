#include "client/private.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/array.h"
#include "lib/environment.h"
#include "lib/program.h"
#include "proto/varlink.h"

#define LISTENER_FD 3

static int spawn(char *const *argv, int stdin_socket, int listener, pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, stdin_socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, listener, LISTENER_FD);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDERR_FILENO); /* Clears any close-on-exec flag. */
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, LISTENER_FD + 1);
    /* In a session of its own, Ctrl-C reaches only pmuctl, which then ends it in good order. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int r = -posix_spawn(ret, argv[0], &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

int private_start(const char *db, StoreUse use, PrivateDaemon *ret, Error *error)
{
    SCOPED(free) char *name = NULL;
    SCOPED(close) int listener = varlink_listen_anywhere(&name);
    int ends[2];
    if (listener < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot start a private pmud: %m");
    SCOPED(close) int their_end = ends[0], our_end = ends[1];

    SCOPED(free) char *program = program_find("pmud", "../sbin", SBINDIR);
    SCOPED(free) char *descriptor = xasprintf("%d", LISTENER_FD);
    static char *const flags[] = {
        [STORE_TO_READ] = "--read-only", [STORE_TO_WRITE_OR_SCRATCH] = "--or-scratch", [STORE_SCRATCH] = "--scratch"};
    char *flag = flags[use];
    char *const argv[] = {program, "--private", descriptor, db ? "--db" : flag, (char *)db, flag, NULL};
    pid_t pid;
    int r = spawn(argv, their_end, listener, &pid);
    if (r < 0)
        return error_set(error, r, "cannot start %s: %s", program, strerror(-r));
    *ret = (PrivateDaemon){.pid = pid, .stdin_socket = STEAL_FD(our_end), .socket = STEAL(name)};
    return 0;
}

int private_stop(PrivateDaemon *daemon)
{
    if (daemon->pid == 0)
        return 0;
    /* It answers with a byte if it stays, to serve other commands that record into the same store. */
    shutdown(daemon->stdin_socket, SHUT_WR);
    char byte;
    bool stays = TEMP_FAILURE_RETRY(read(daemon->stdin_socket, &byte, 1)) == 1;
    close(daemon->stdin_socket);
    int status = 0;
    if (!stays)
        TEMP_FAILURE_RETRY(waitpid(daemon->pid, &status, 0));
    free(daemon->socket);
    *daemon = (PrivateDaemon){0};
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

char *private_default_db(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = environment_get("HOME");
    if (state && state[0] == '/')
        return xasprintf("%s/pmud/pmud.db", state);
    return home ? xasprintf("%s/.local/state/pmud/pmud.db", home) : NULL;
}
