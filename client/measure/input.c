#include "client/measure/input.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/environment.h"
#include "lib/scoped.h"

#define CHUNK_BYTES (64 << 10)
/* The least that a pipe can hold. Such a pipe is writable only while it is empty, which tells that the run has read. */
#define PROBE_BYTES 4096

static bool is_stream(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

RunInput input_new(const char *path, bool repeated)
{
    RunInput input = {.path = path, .source = -1, .start = -1, .copy = -1, .ends = {-1, -1}};
    /* A closed standard input is held by a descriptor that no command inherits. */
    if (path || !repeated || fcntl(STDIN_FILENO, F_GETFD) != 0)
        return input;
    input.start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (input.start >= 0 || is_stream(STDIN_FILENO))
        input.source = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return input;
}

static void close_and_forget(int *fd)
{
    close_scoped(fd);
    *fd = -1;
}

void input_end_run(RunInput *input)
{
    close_and_forget(&input->ends[0]);
    close_and_forget(&input->ends[1]);
}

void input_done(RunInput *input)
{
    input_end_run(input);
    close_and_forget(&input->source);
    close_and_forget(&input->copy);
}

int input_check(const char *path, Error *error)
{
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return error_set(error, -errno, "cannot read the input %s: %m", path);
    return S_ISDIR(status.st_mode) ? error_set(error, -EISDIR, "the input %s is a folder", path) : 0;
}

/* A file is opened for each run, since --prepare may have made it anew. */
static int open_path(RunInput *input, Error *error)
{
    if (!input->path || (input->source >= 0 && input->start < 0))
        return 0;
    close_and_forget(&input->source);
    int r = input_check(input->path, error);
    if (r < 0)
        return r;
    input->source = open(input->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (input->source < 0)
        return error_set(error, -errno, "cannot read the input %s: %m", input->path);
    input->start = is_stream(input->source) ? -1 : 0;
    return 0;
}

static void close_if_all_fed(RunInput *input)
{
    if (input->ended && input->fed == input->size)
        close_and_forget(&input->ends[1]);
}

int input_begin_run(RunInput *input, int *ret_fd, Error *error)
{
    int r = open_path(input, error);
    if (r < 0)
        return r;
    *ret_fd = input->source;
    if (input->start >= 0)
        lseek(input->source, input->start, SEEK_SET);
    if (input->source < 0 || input->start >= 0)
        return 0;

    /* pmuctl keeps the reading end open too, so that a run which closes it early causes no SIGPIPE. */
    r = pipe2(input->ends, O_CLOEXEC);
    if (r < 0)
        return error_set(error, -errno, "cannot pass the input on: %m");
    fcntl(input->ends[1], F_SETFL, O_NONBLOCK);
    if (input->copy < 0)
        fcntl(input->ends[1], F_SETPIPE_SZ, PROBE_BYTES);
    input->fed = 0;
    close_if_all_fed(input);
    *ret_fd = input->ends[0];
    return 0;
}

struct pollfd input_watch(const RunInput *input)
{
    if (input->ends[1] >= 0 && input->fed == input->size)
        return (struct pollfd){.fd = input->source, .events = POLLIN};
    return (struct pollfd){.fd = input->ends[1], .events = POLLOUT};
}

/* Passes the first bytes on, and leaves them in the source. Returns as read() does. */
static ssize_t lend_first_bytes(const RunInput *input)
{
    ssize_t got = tee(input->source, input->ends[1], PROBE_BYTES, SPLICE_F_NONBLOCK);
    if (got >= 0 || errno != EINVAL)
        return got;
    char bytes[PROBE_BYTES];
    got = recv(input->source, bytes, sizeof(bytes), MSG_PEEK | MSG_DONTWAIT);
    return got <= 0 ? got : write(input->ends[1], bytes, got);
}

/* Returns as read() does. */
static ssize_t extend_copy(RunInput *input)
{
    char bytes[CHUNK_BYTES];
    ssize_t got = read(input->source, bytes, sizeof(bytes));
    if (got <= 0)
        return got;
    errno = ENOSPC;
    ssize_t written = pwrite(input->copy, bytes, got, input->size);
    if (written != got)
        return -1;
    input->size += got;
    return got;
}

static ssize_t begin_copy(RunInput *input)
{
    input->copy = open(environment_get("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (input->copy < 0)
        input->copy = memfd_create("input", MFD_CLOEXEC);
    if (input->copy < 0)
        return -1;
    fcntl(input->ends[1], F_SETPIPE_SZ, CHUNK_BYTES);
    ssize_t got = extend_copy(input);
    /* Less is there only if another reader of the source has taken it. */
    input->fed = MIN(input->fed, input->size);
    return got;
}

static ssize_t feed_from_copy(RunInput *input)
{
    char bytes[CHUNK_BYTES];
    ssize_t got = pread(input->copy, bytes, sizeof(bytes), input->fed);
    if (got > 0)
        got = write(input->ends[1], bytes, got);
    input->fed += MAX(got, 0);
    return got;
}

int input_feed(RunInput *input, Error *error)
{
    ssize_t got;
    if (input->copy >= 0) {
        got = input->fed < input->size ? feed_from_copy(input) : extend_copy(input);
    } else if (input->fed > 0) {
        got = begin_copy(input);
    } else {
        got = lend_first_bytes(input);
        input->fed = MAX(got, 0);
    }
    if (got < 0 && errno != EAGAIN && errno != EINTR)
        return error_set(error, -errno, "cannot keep the input for the next run: %m; give --input FILE");
    input->ended |= got == 0;
    close_if_all_fed(input);
    return 0;
}
