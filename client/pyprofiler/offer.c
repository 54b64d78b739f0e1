#include "client/pyprofiler/offer.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "lib/file.h"
#include "lib/text.h"

#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"

void offer_done(OpenedOffer *offer)
{
    for (size_t i = 0; i < OFFER_DESCRIPTORS; i++)
        close_scoped(&offer->fds[i]);
}

static bool is_named_python(const char *name)
{
    return text_after(name, "python") || text_after(name, "libpython") || text_after(name, "pypy");
}

/* The program comes first, whatever its name, since Python may be linked into it. */
static void find_images(int process, ReaderOffer *offer)
{
    char program[PATH_MAX] = "";
    int fd = openat(process, "maps", O_RDONLY | O_CLOEXEC);
    SCOPED(fclose) FILE *maps = fd >= 0 ? fdopen(fd, "r") : NULL;
    if (!maps || readlinkat(process, "exe", program, sizeof(program) - 1) < 0)
        return;
    SCOPED(free) char *line = NULL;
    SCOPED(strings_done) Strings others = {0};
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        uint64_t start = 0, offset = 1;
        sscanf(line, "%" SCNx64 "-%*x %*s %" SCNx64, &start, &offset);
        char *path = strchr(line, '/');
        if (offset != 0 || !path)
            continue;
        *strchrnul(path, '\n') = '\0';
        bool python = is_named_python(basename(path));
        if (text_equal(path, program)) {
            offer->images[0] = offer->images[0] ?: start;
            offer->named_python |= python;
        } else if (python && others.count + 1 < MAX_OFFERED_IMAGES && !strings_contain(&others, path)) {
            strings_add(&others, path);
            offer->images[others.count] = start;
        }
    }
}

static int explain_refusal(int cause, Error *error)
{
    if (cause != EACCES && cause != EPERM)
        return error_set(error, -cause, "%s", strerror(cause));
    SCOPED(free) char *scope = NULL;
    file_read(AT_FDCWD, YAMA_SCOPE, &scope);
    if (text_equal(scope, "1") && geteuid() != 0)
        return error_set(
            error, ERROR_DENIED,
            "with kernel.yama.ptrace_scope = 1 you may read only what 'pmuctl record' or 'python3 -m pmud' "
            "started; use those, or root");
    if (text_equal(scope, "3") || (text_equal(scope, "2") && geteuid() != 0))
        return error_set(error, ERROR_DENIED, "kernel.yama.ptrace_scope = %s forbids reading its memory", scope);
    return error_set(error, ERROR_DENIED,
                     "reading its memory takes CAP_SYS_PTRACE, as it is another user's or has changed its rights");
}

int offer_open(int proc, pid_t pid, const char *name, OpenedOffer *ret, Error *error)
{
    *ret = (OpenedOffer){.message.pid = pid, .fds = {-1, -1}};
    SCOPED(free) char *folder = xasprintf("%d", pid);
    SCOPED(close) int process = openat(proc, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return 0;
    /* The memory first: after an exec in between it reads as empty, and not as another program's. */
    SCOPED(close) int memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
    int cause = errno;
    ReaderOffer found = {.pid = pid};
    find_images(process, &found);
    if (memory < 0) {
        bool python = found.images[0] ? found.named_python || found.images[1] : is_named_python(name);
        return python && cause != ESRCH && cause != ENOENT ? explain_refusal(cause, error) : 0;
    }
    SCOPED(close) int threads = openat(process, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (threads >= 0 && found.images[0])
        *ret = (OpenedOffer){found, {[OFFER_MEMORY] = STEAL_FD(memory), [OFFER_THREADS] = STEAL_FD(threads)}};
    return 0;
}

bool offer_send(OpenedOffer *offer, int socket)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(offer->fds))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&offer->message, sizeof(offer->message)}, .msg_iovlen = 1};
    if (offer->message.images[0]) {
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
        struct cmsghdr *header = (struct cmsghdr *)control;
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(offer->fds)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), offer->fds, sizeof(offer->fds));
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}
