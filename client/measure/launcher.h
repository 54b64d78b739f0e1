/* Starts commands one after another, each under the same conditions, and sees each to its end. */
#pragma once

#include "client/measure/child.h"
#include "client/measure/input.h"
#include "client/measure/orphans.h"

/* As timeout(1) has it. */
#define EXIT_TIMED_OUT 124

typedef enum {
    STREAMS_INHERITED,
    STREAMS_TO_STDERR,
    STREAMS_HIDDEN, /* Output is discarded, and errors are kept for launcher_show_errors(). */
} StreamUse;

typedef struct {
    const char *input;  /* A path, or NULL for standard input. */
    int64_t timeout_ns; /* 0 for none. */
    StreamUse output;
} LaunchOptions;

typedef struct {
    LaunchOptions options;
    SignalRelay relay;
    RunInput input;
    ChildList earlier;
    int null_fd, errors_fd;
} Launcher;

#define LAUNCHER_CLOSED ((Launcher){.relay.fd = -1})

/* Call it once pmud is connected. `repeated` is whether more than one command will read the input. */
int launcher_open(LaunchOptions options, bool repeated, Launcher *ret, Error *error);
void launcher_done(Launcher *launcher);
DEFINE_SCOPED_VALUE(Launcher, launcher_done)

/* As child_fork(). Without `gets_input`, the command reads /dev/null. */
int launcher_fork(Launcher *launcher, char *const *argv, bool gets_input, Child *ret, Error *error);

typedef struct {
    int status;     /* As a shell gives it: 128 and more for a signal, 126 and 127 if it could not be executed. */
    int exec_errno; /* Why it could not, or 0. */
    bool signalled, timed_out;
    bool outlived; /* Some of its descendants are still running. */
    int64_t wall_ns, user_ns, system_ns, maxrss_bytes;
} ChildExit;

/* Something else to attend to while a command runs. */
typedef struct {
    int fd;
    void (*on_readable)(void *context);
    void *context;
} LaunchWatch;

/* Releases the child, and returns once it has exited, also after a failure. `watch` may be NULL. */
int launcher_run(Launcher *launcher, Child *child, const LaunchWatch *watch, ChildExit *ret, Error *error);

/* Prints the end of what the last command wrote to a hidden standard error. */
void launcher_show_errors(const Launcher *launcher);
