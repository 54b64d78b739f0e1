#include "host/runtime_file.h"

#include <fcntl.h>
#include <pwd.h>

#include "host/sysroot.h"
#include "host/untrusted.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/map.h"

#define MAX_FILE_BYTES (4 << 20)
/* A user decides how many cgroups to make and how slow the files are to read. So each user has a token bucket of
 * reading time: it holds USER_BURST_NS, and refills at 1/REFILL_FACTOR of real time. */
#define USER_BURST_NS (250 * NS_PER_MS)
#define REFILL_FACTOR 20

RuntimeFile runtime_file_at(const FileOwner *owner, char *path)
{
    return (RuntimeFile){.owner = {owner->user, xstrdup(owner->home)}, .path = path};
}

void runtime_file_done(RuntimeFile *file)
{
    file_owner_done(&file->owner);
    free(file->path);
    *file = (RuntimeFile){0};
}

static int find(const FileOwner *owner, const char *path, int flags)
{
    if (!owner->home)
        return open(path, O_PATH | O_CLOEXEC | flags);
    SCOPED(close) int home = open(owner->home, O_PATH | O_CLOEXEC);
    return untrusted_find(home, path + strlen(owner->home));
}

/* Returns an O_PATH descriptor or -1, and notes the version. */
static int find_version(RuntimeFile *file)
{
    struct stat status;
    SCOPED(close) int handle = find(&file->owner, file->path, O_NOFOLLOW);
    bool usable = untrusted_is_file(handle, &status) && (file->owner.user == 0 || status.st_uid == file->owner.user);
    if (!usable)
        status = (struct stat){0};
    file->inode = status.st_ino;
    file->changed_ns = status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec;
    file->size = status.st_size;
    return usable ? STEAL_FD(handle) : -1;
}

int runtime_file_open(RuntimeFile *file)
{
    SCOPED(close) int handle = find_version(file);
    return handle < 0 ? -1 : untrusted_open(handle);
}

char *runtime_file_read(RuntimeFile *file)
{
    SCOPED(close) int fd = runtime_file_open(file);
    if (fd < 0 || file->size > MAX_FILE_BYTES)
        return NULL;
    SCOPED(free) char *text = xcalloc(file->size + 1, 1);
    ssize_t size = read(fd, text, file->size);
    return size > 0 ? STEAL(text) : NULL;
}

bool runtime_file_check(RuntimeFile *file)
{
    RuntimeFile before = *file;
    int handle = find_version(file);
    close_scoped(&handle);
    return file->inode != before.inode || file->changed_ns != before.changed_ns || file->size != before.size;
}

int runtime_file_find_folder(const RuntimeFile *file)
{
    SCOPED(free) char *folder = xstrndup(file->path, strrchr(file->path, '/') - file->path);
    return find(&file->owner, folder, O_DIRECTORY);
}

/* Not getpwuid(), which may wait on a directory server. */
static char *home_of(uid_t user)
{
    SCOPED(free) char *path = sysroot_path("/etc/passwd");
    SCOPED(fclose) FILE *file = fopen(path, "re");
    struct passwd storage, *entry;
    char buffer[4096];
    while (file && fgetpwent_r(file, &storage, buffer, sizeof(buffer), &entry) == 0)
        if (entry->pw_uid == user)
            return sysroot_path("%s", entry->pw_dir);
    return NULL;
}

bool file_owner_charge(uid_t user, int64_t began_ns)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Map full_at; /* By uid: the monotonic time at which the user's bucket is full again. */
    if (user == 0)
        return true;
    LOCK_SCOPE(&lock);
    int64_t *full_ns = map_get(&full_at, user), now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!full_ns) {
        full_ns = xcalloc(1, sizeof(*full_ns));
        map_put(&full_at, user, full_ns);
    }
    *full_ns = MAX(*full_ns, now_ns) + (now_ns - began_ns) * REFILL_FACTOR;
    return *full_ns - now_ns < USER_BURST_NS * REFILL_FACTOR;
}

bool file_owner_find(uid_t user, FileOwner *ret)
{
    *ret = (FileOwner){.user = user};
    if (user == 0)
        return true;
    ret->home = home_of(user);
    if (!ret->home)
        return false;
    bool has_time = file_owner_charge(user, clock_ns(CLOCK_MONOTONIC));
    if (!has_time)
        log_debug("not looking up uid %u's containers now: that user's files have taken too long to read", user);
    return has_time;
}

void file_owner_done(FileOwner *owner)
{
    free(STEAL(owner->home));
}
