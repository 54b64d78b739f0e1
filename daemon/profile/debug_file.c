#include "profile/debug_file.h"

#include <fcntl.h>
#include <limits.h>

#include "host/untrusted.h"
#include "lib/memory.h"
#include "lib/text.h"

#define MAX_LINKS 8

/* `right` is S_IROTH or S_IXOTH. */
static bool user_may(const Binary *binary, const struct stat *status, mode_t right)
{
    unsigned shift = status->st_uid == binary->user ? 6 : status->st_gid == binary->group ? 3 : 0;
    return binary->user == 0 || (status->st_mode >> shift & right);
}

/* Without ".", ".." and doubled slashes. */
static char *normalise(const char *path)
{
    SCOPED(free) char *names = xstrdup(path);
    char *result = xcalloc(strlen(path) + 2, 1), *end = result;
    for (char *cursor = names, *name; (name = strsep(&cursor, "/"));) {
        if (text_equal(name, ".."))
            end = memrchr(result, '/', end - result) ?: result;
        else if (*name && !text_equal(name, "."))
            end = stpcpy(stpcpy(end, "/"), name);
    }
    *end = '\0';
    return result;
}

/* A new descriptor of the binary's folder that the path lies in, or -1. `ret_rest` is the path from there. */
static int find_base(const Binary *binary, const char *path, const char **ret_rest)
{
    const char *slash = strrchr(binary->path, '/');
    size_t length = slash ? slash + 1 - binary->path : 0;
    *ret_rest = text_after(path, DEBUG_FOLDER "/");
    if (*ret_rest)
        return fcntl(binary->debug_folder, F_DUPFD_CLOEXEC, 0);
    *ret_rest = path + length;
    return slash && strncmp(path, binary->path, length) == 0 ? fcntl(binary->folder, F_DUPFD_CLOEXEC, 0) : -1;
}

/* The path with the link that lies from `name` to `rest` replaced by its target, or NULL. */
static char *replace_link(int link, const char *path, const char *name, const char *rest)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target));
    if (length <= 0)
        return NULL;
    return xasprintf("%.*s%.*s/%s", target[0] == '/' ? 0 : (int)(name - path), path, (int)length, target, rest);
}

/* Returns a handle of the file. If it meets a link, it returns -1 and gives the path to try next. */
static int find_as_user(const Binary *binary, const char *path, char **ret_next)
{
    const char *name = NULL, *rest;
    SCOPED(close) int handle = find_base(binary, path, &rest);
    for (struct stat status; handle >= 0 && fstat(handle, &status) == 0;) {
        if (S_ISLNK(status.st_mode) && name)
            *ret_next = replace_link(handle, path, name, rest);
        if (!*rest)
            return S_ISREG(status.st_mode) && user_may(binary, &status, S_IROTH) ? STEAL_FD(handle) : -1;
        if (!S_ISDIR(status.st_mode) || !user_may(binary, &status, S_IXOTH))
            return -1;
        name = rest + (*rest == '/');
        rest = strchrnul(name, '/');
        SCOPED(free) char *entry = xstrndup(name, rest - name);
        close(EXCHANGE(handle, untrusted_find(handle, entry)));
    }
    return -1;
}

/* Fedora's .build-id folders hold links. The kernel would follow them out of the process's root, so this does it. */
int debug_file_open(const Binary *binary, const char *path)
{
    SCOPED(free) char *next = xstrdup(path);
    for (unsigned links = 0; next && links <= MAX_LINKS; links++) {
        SCOPED(free) char *plain = normalise(next);
        free(STEAL(next));
        SCOPED(close) int handle = find_as_user(binary, plain, &next);
        if (handle >= 0)
            return untrusted_open(handle);
    }
    return -1;
}
