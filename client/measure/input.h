/* Gives each run of a command the same standard input.
 *
 * A file is read again from where it stood. A pipe or socket cannot be, so each run gets a pipe that is fed from a
 * temporary copy, and the copy grows as far as any run reads. It is not read to its end beforehand, since it may have
 * none, and nothing is taken from it until a run has read something, since it may be meant for the caller's script. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/error.h"

typedef struct {
    const char *path; /* --input, or NULL for standard input. */
    int source;       /* -1 if each run inherits standard input as it is. */
    off_t start;      /* Where a file stood, or -1 for a stream. */

    /* Only for a stream. */
    int copy;    /* -1 until a run has read from it. */
    off_t size;  /* Of the copy. */
    bool ended;  /* The copy has all of it. */
    int ends[2]; /* The present run's pipe. */
    off_t fed;   /* How much has gone into that. */
} RunInput;

/* Without `path` or `repeated`, standard input is left alone. */
RunInput input_new(const char *path, bool repeated);
void input_done(RunInput *input);

/* `*ret_fd` is the next run's standard input, or -1 to inherit it. It stays the input's. */
int input_begin_run(RunInput *input, int *ret_fd, Error *error);
void input_end_run(RunInput *input);

/* During a run: what to wait for, and what to do when that has come. The descriptor may be -1. */
struct pollfd input_watch(const RunInput *input);
int input_feed(RunInput *input, Error *error);

/* Whether a run could read the file. It opens nothing, since opening a named pipe has effects. */
int input_check(const char *path, Error *error);

/* Whether a run has read from a pipe or socket, so that later ones read a copy. */
static inline bool input_was_copied(const RunInput *input)
{
    return input->copy >= 0;
}
