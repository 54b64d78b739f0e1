#include "client/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "lib/text.h"

#define FULL_BYTES (1 << 16)

/* The temporary file that a fatal signal must remove. */
static const char *volatile unfinished;

static void remove_unfinished(int signal_number)
{
    if (unfinished)
        unlink(unfinished);
    raise(signal_number);
}

static void remove_on_signals(const char *path)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXFSZ};
    assert(!unfinished);
    unfinished = path;
    for (size_t i = 0; i < LENGTH_OF(fatal); i++) {
        struct sigaction old, action = {.sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND};
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    }
}

static int write_failure(const Output *output, Error *error)
{
    return error_set(error, -errno, "cannot write %s: %m", output->path ? output->path : "to standard output");
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* Beside the file, so that a rename can put it in place. */
static FILE *open_temporary(Output *output, mode_t mode)
{
    int folder_length = basename(output->path) - output->path;
    SCOPED(free) char *temporary = xasprintf("%.*s.pmuctl-XXXXXX", folder_length, output->path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    output->temporary = STEAL(temporary);
    remove_on_signals(output->temporary);
    fchmod(fd, mode);
    return fdopen(fd, "w");
}

static bool is_standard_output(const struct stat *status)
{
    struct stat out;
    return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == status->st_dev && out.st_ino == status->st_ino;
}

int output_open(const char *path, Output *ret, Error *error)
{
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    if (!path || text_equal(path, "-") || (exists && is_standard_output(&status))) {
        *ret = (Output){.stream = stdout};
        return 0;
    }
    if (!*path)
        return error_set(error, ERROR_USAGE, "the name of the output file is empty");

    /* A symbolic link stays one. */
    char *resolved = exists && S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
    SCOPED(output_done) Output output = {.path = resolved ? resolved : xstrdup(path)};
    if (exists && !S_ISREG(status.st_mode))
        output.stream = fopen(path, "we");
    else if (!exists || access(path, W_OK) == 0)
        output.stream = open_temporary(&output, exists ? status.st_mode & 0777 : new_file_mode());
    if (!output.stream)
        return write_failure(&output, error);
    *ret = EXCHANGE(output, (Output){0});
    return 0;
}

int output_check(const char *path, Error *error)
{
    struct stat status;
    /* Opening a pipe would wait for its reader, and closing it would end the reader's input. */
    if (path && stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return access(path, W_OK) == 0 ? 0 : error_set(error, -errno, "cannot write %s: %m", path);
    SCOPED(output_done) Output output = {0};
    return output_open(path, &output, error);
}

int output_write(Output *output, Buffer *buffer, Error *error)
{
    size_t count = EXCHANGE(buffer->count, 0);
    if ((count > 0 && fwrite(buffer->items, 1, count, output->stream) < count) || fflush(output->stream) != 0)
        return write_failure(output, error);
    return 0;
}

int output_write_if_full(Output *output, Buffer *buffer, Error *error)
{
    if (buffer->count < FULL_BYTES)
        return 0;
    return output_write(output, buffer, error);
}

int output_finish(Output *output, Error *error)
{
    if (fflush(output->stream) != 0 || ferror(output->stream))
        return write_failure(output, error);
    if (!output->temporary)
        return 0;
    if (fsync(fileno(output->stream)) < 0 || rename(output->temporary, output->path) < 0)
        return write_failure(output, error);
    unfinished = NULL;
    free(STEAL(output->temporary));
    return 0;
}

void output_done(Output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary) {
        unlink(output->temporary);
        unfinished = NULL;
    }
    free(output->temporary);
    free(output->path);
}
