#include "profile/binary.h"

#include <inttypes.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "host/untrusted.h"
#include "lib/file.h"
#include "lib/text.h"

#define DELETED " (deleted)"

static Binary *binary_new(FileKind kind, const char *path, int fd)
{
    static atomic_uint_fast64_t last_id;
    Binary binary = {.references = 1, .id = ++last_id, .kind = kind, .path = xstrdup(path), .fd = fd};
    if (fd >= 0)
        fstat(fd, &binary.status);
    return xmemdup(&binary, sizeof(binary));
}

Binary *binary_ref(Binary *binary)
{
    binary->references++;
    return binary;
}

void binary_unref(Binary *binary)
{
    if (!binary || --binary->references > 0)
        return;
    close_scoped(&binary->fd);
    free(binary->path);
    free(binary);
}

static int find_in_proc(pid_t pid, const char *entry)
{
    SCOPED(free) char *path = xasprintf("/proc/%d/%s", pid, entry);
    return open(path, O_PATH | O_CLOEXEC);
}

static int find_in_root_of(pid_t pid, const char *path)
{
    SCOPED(close) int root = find_in_proc(pid, "root");
    return untrusted_find(root, path);
}

/* Opens the handle if it is the mapped file, and closes the handle. On btrfs and overlayfs stat() gives another device
 * than the mapping, and a user can forge a match of the inode number alone. So if a file was found by name and its
 * device differs, it must be world-readable or owned by the process's user. */
static int open_if_same(int found, const MappedFile *file, pid_t pid, bool by_name)
{
    SCOPED(close) int handle = found;
    struct stat status, process;
    if (!untrusted_is_file(handle, &status) || status.st_ino != file->inode)
        return -1;
    if (!by_name || status.st_dev == file->device || (status.st_mode & S_IROTH))
        return untrusted_open(handle);
    SCOPED(close) int folder = find_in_proc(pid, ".");
    return folder >= 0 && fstat(folder, &process) == 0 && process.st_uid == status.st_uid ? untrusted_open(handle) : -1;
}

/* Tries four paths to the file. map_files needs CAP_SYS_ADMIN, the two by name need a file that was not deleted, and
 * all but the last need a live process. */
static int open_mapped(pid_t pid, const MappedFile *file)
{
    SCOPED(free) char *entry = xasprintf("map_files/%" PRIx64 "-%" PRIx64, file->start, file->end);
    int fd = open_if_same(find_in_proc(pid, entry), file, pid, /* by_name */ false);
    if (fd < 0)
        fd = open_if_same(find_in_root_of(pid, file->path), file, pid, /* by_name */ true);
    if (fd < 0)
        fd = open_if_same(find_in_proc(pid, "exe"), file, pid, /* by_name */ false);
    if (fd < 0)
        fd = open_if_same(find_in_root_of(getpid(), file->path), file, pid, /* by_name */ true);
    return fd;
}

/* Anyone may write to /tmp, so the file must be the process's user's. */
static int open_perf_map(const Binary *binary)
{
    SCOPED(free) char *name = xasprintf("perf-%d.map", binary->inner_pid);
    SCOPED(close) int handle = untrusted_find(binary->fd, name);
    struct stat status;
    if (!untrusted_is_file(handle, &status) || status.st_uid != binary->status.st_uid)
        return -1;
    return untrusted_open(handle);
}

int binary_open(const Binary *binary)
{
    if (binary->kind == FILE_KALLSYMS)
        return open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    if (binary->fd < 0)
        return -1;
    return binary->kind == FILE_PERF_MAP ? open_perf_map(binary) : fcntl(binary->fd, F_DUPFD_CLOEXEC, 0);
}

Binary *binary_for_kernel(void)
{
    return binary_new(FILE_KALLSYMS, "[kernel]", -1);
}

/* The last number on a line of /proc/PID/status. */
static long last_number(const char *status, const char *label, long fallback)
{
    const char *line = status ? strstr(status, label) : NULL;
    const char *tab = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
    return tab ? strtol(tab, NULL, 10) : fallback;
}

Binary *binary_for_generated_code(pid_t pid)
{
    SCOPED(free) char *path = xasprintf("/proc/%d/status", pid);
    SCOPED(free) char *status = NULL;
    file_read(AT_FDCWD, path, &status);
    Binary *binary = binary_new(FILE_PERF_MAP, "[jit]", find_in_root_of(pid, "/tmp"));
    binary->inner_pid = last_number(status, "\nNSpid:", pid);
    binary->status.st_uid = last_number(status, "\nUid:", -1);
    return binary;
}

/* All processes of pmud's word size map the same vDSO, so copy pmud's own. */
static int copy_vdso(void)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    SCOPED(close) int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0 || write(fd, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize) < 0)
        return -1;
    return STEAL_FD(fd);
}

static bool is_current(const Binary *binary, const MappedFile *file, const char *path)
{
    struct stat now;
    return text_equal(binary->path, path) && fstat(binary->fd, &now) == 0 && now.st_ino == file->inode &&
           now.st_size == binary->status.st_size &&
           memcmp(&now.st_mtim, &binary->status.st_mtim, sizeof(now.st_mtim)) == 0;
}

Binary *binaries_find(Binaries *binaries, pid_t pid, const MappedFile *file)
{
    if (text_equal(file->path, "[vdso]") && file->start > UINT32_MAX) {
        if (!binaries->vdso)
            binaries->vdso = binary_new(FILE_ELF, file->path, copy_vdso());
        return binary_ref(binaries->vdso);
    }
    if (file->inode == 0 || file->path[0] != '/' || text_after(file->path, "/dev/zero") ||
        text_after(file->path, "/memfd:doublemapper"))
        return NULL;

    size_t length = strlen(file->path);
    bool deleted = length > strlen(DELETED) && text_equal(file->path + length - strlen(DELETED), DELETED);
    SCOPED(free) char *path = xstrndup(file->path, deleted ? length - strlen(DELETED) : length);
    uint64_t key = file->inode ^ (uint64_t)file->device << 40;
    Binary *binary = map_get(&binaries->by_inode, key);
    if (!binary || !is_current(binary, file, path)) {
        binary_unref(binary);
        binary = binary_new(FILE_ELF, path, open_mapped(pid, file));
        map_put(&binaries->by_inode, key, binary);
    }
    return binary_ref(binary);
}

void binaries_sweep(Binaries *binaries)
{
    ARRAY(uint64_t) unmapped = {0};
    MAP_FOREACH (entry, &binaries->by_inode)
        if (((Binary *)entry->value)->references == 1)
            ARRAY_PUSH(unmapped, entry->key);
    ARRAY_FOREACH (key, unmapped)
        binary_unref(map_remove(&binaries->by_inode, *key));
    free(unmapped.items);
}

void binaries_done(Binaries *binaries)
{
    MAP_FOREACH (entry, &binaries->by_inode)
        binary_unref(entry->value);
    map_done(&binaries->by_inode);
    binary_unref(binaries->vdso);
}
