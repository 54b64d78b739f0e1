/* The copy is made in a file of its own first. Its transaction then lasts only as long as the disk needs, however
 * slowly the caller takes the bytes. */
#include <fcntl.h>
#include <poll.h>

#include "lib/text.h"
#include "store/shared.h"

#define BACKUP_SUFFIX "-unfinished-copy-"

/* A writer's goes beside the store, where there is room for one that size. */
static int create_scratch(const Store *store, char **ret, Error *error)
{
    SCOPED(free)
    char *path = store->writer ? xasprintf("%s" BACKUP_SUFFIX "XXXXXX", store->path)
                               : xasprintf("%s/pmud" BACKUP_SUFFIX "XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_set(error, -errno, "cannot create %s for the copy: %m", path);
    *ret = STEAL(path);
    return fd;
}

static int copy_store(Store *store, const char *path, Error *error)
{
    ReadConnection connection;
    int r = read_connection_open(&connection, store, error);
    if (r > 0) {
        db_script(&connection.db, "PRAGMA synchronous = OFF");
        db_run(&connection.db, "VACUUM INTO ?", DB_TEXT(path));
        Error cause;
        r = db_check(&connection.db, &cause);
        if (r < 0)
            error_write(error, r, "cannot copy the store to %s: %s", path, cause.message);
    }
    return read_connection_close(&connection, r, error);
}

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, data, size);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return -errno;
        data += MAX(written, 0);
        size -= MAX(written, 0);
    }
    return 0;
}

int store_backup(Store *store, int fd, Error *error)
{
    SCOPED(free) char *path = NULL;
    SCOPED(close) int copy = create_scratch(store, &path, error);
    if (copy < 0)
        return copy;
    int r = copy_store(store, path, error);
    unlink(path);
    if (r < 0)
        return r;

    char buffer[64 << 10];
    for (ssize_t size; (size = read(copy, buffer, sizeof(buffer))) != 0;)
        if (size < 0 || write_all(fd, buffer, size) < 0)
            return error_set(error, -errno, "cannot write the copy: %m");
    return 0;
}

void backup_remove_leftovers(const char *store_path)
{
    SCOPED(free) char *folder = xstrdup(store_path);
    char *slash = strrchr(folder, '/');
    SCOPED(free) char *prefix = xasprintf("%s" BACKUP_SUFFIX, slash + 1);
    slash[1] = '\0';
    SCOPED(closedir) DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (text_after(entry->d_name, prefix))
            unlinkat(dirfd(listing), entry->d_name, 0);
}
