#include "store/file_lock.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "store/format.h"

/* A byte that SQLite does not lock. The lock belongs to the descriptor, so it also keeps this process out. */
static const struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};

/* Before SQLite sees the file, since even a reader makes files beside it. */
static int check_header(int fd, Error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "it is not a regular file");
    struct {
        char magic[16], unused[44];
        uint32_t version, vacuum_mode, application_id;
    } header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.magic, "SQLite format 3", sizeof(header.magic)) != 0 || header.application_id == 0)
        return 0;
    return format_check(be32toh(header.application_id), be32toh(header.version), error);
}

int file_lock(const char *path, Error *error)
{
    SCOPED(close) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
    if (fd < 0)
        return error_set(error, -errno, "%m");
    if (fcntl(fd, F_OFD_SETLK, &lock) < 0) {
        if (errno != EAGAIN && errno != EACCES)
            return error_set(error, -errno, "cannot lock it: %m");
        return error_set(error, -EBUSY,
                         "another pmud is recording into it; ask that one, stop it, or name another file");
    }
    return check_header(fd, error) ?: STEAL_FD(fd);
}

int file_watch(const char *path, Error *error)
{
    SCOPED(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return error_set(error, -errno, "%m");
    return check_header(fd, error) ?: STEAL_FD(fd);
}

bool file_is_locked(int fd)
{
    struct flock holder = lock;
    holder.l_type = F_RDLCK;
    return fcntl(fd, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

bool file_has_moved(const char *path, int fd)
{
    struct stat named, held;
    if (stat(path, &named) < 0)
        return errno == ENOENT;
    return fstat(fd, &held) == 0 && (named.st_dev != held.st_dev || named.st_ino != held.st_ino);
}

void file_make_private(const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < LENGTH_OF(suffixes); i++) {
        SCOPED(free) char *file = xasprintf("%s%s", path, suffixes[i]);
        chmod(file, 0600);
    }
}

int64_t file_bytes(const char *path)
{
    SCOPED(free) char *wal_path = xasprintf("%s-wal", path);
    struct stat store, wal;
    return (stat(path, &store) == 0 ? store.st_size : 0) + (stat(wal_path, &wal) == 0 ? wal.st_size : 0);
}

int64_t file_disk_bytes(const char *path)
{
    SCOPED(free) char *wal_path = xasprintf("%s-wal", path);
    struct stat store, wal;
    return 512 * ((stat(path, &store) == 0 ? store.st_blocks : 0) + (stat(wal_path, &wal) == 0 ? wal.st_blocks : 0));
}

static char *unused_name(const char *path)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){clock_ns(CLOCK_REALTIME) / NS_PER_S}, &now));
    char *name = xasprintf("%s" SET_ASIDE_INFIX "%s", path, stamp);
    for (int number = 2; file_bytes(name) > 0; number++)
        free(EXCHANGE(name, xasprintf("%s" SET_ASIDE_INFIX "%s-%d", path, stamp, number)));
    return name;
}

/* A link of this name leads to the file that was set aside, so that a crash cannot make pmud forget to salvage it. */
static char *link_path(const char *path)
{
    return xasprintf("%s-salvage", path);
}

int file_set_aside(const char *path, char **ret, Error *error)
{
    SCOPED(free)
    char *name = unused_name(path), *wal = xasprintf("%s-wal", path), *aside_wal = xasprintf("%s-wal", name),
         *index = xasprintf("%s-shm", path), *link = link_path(path);
    unlink(link);
    /* Without the link, as on a file system that has none, only a crash in the next moment would cost anything. */
    if (symlink(strrchr(name, '/') + 1, link) < 0)
        log_debug("cannot create %s: %m", link);
    /* The WAL goes first, so that no crash can leave it beside a new store. Its index holds no data. */
    if ((rename(wal, aside_wal) < 0 && errno != ENOENT) || (unlink(index) < 0 && errno != ENOENT) ||
        (rename(path, name) < 0 && errno != ENOENT)) {
        int r = error_set(error, -errno, "cannot rename it to %s: %m", name);
        free(file_find_unsalvaged(path));
        return r;
    }
    if (access(name, F_OK) < 0)
        unlink(link);
    *ret = access(name, F_OK) == 0 ? STEAL(name) : NULL;
    return 0;
}

char *file_find_unsalvaged(const char *path)
{
    SCOPED(free) char *link = link_path(path);
    char target[NAME_MAX + 1] = "";
    if (readlink(link, target, sizeof(target) - 1) < 0 || strchr(target, '/') || !strstr(target, SET_ASIDE_INFIX))
        return NULL;
    SCOPED(free) char *name = xasprintf("%.*s/%s", (int)(strrchr(path, '/') - path), path, target);
    if (access(name, F_OK) == 0)
        return STEAL(name);
    /* The store was not moved after all, but its WAL may have been. */
    SCOPED(free) char *wal = xasprintf("%s-wal", path), *aside_wal = xasprintf("%s-wal", name);
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > 0)
        renameat2(AT_FDCWD, aside_wal, AT_FDCWD, wal, RENAME_NOREPLACE);
    unlink(link);
    return NULL;
}

void file_forget_unsalvaged(const char *path)
{
    SCOPED(free) char *link = link_path(path);
    unlink(link);
}
