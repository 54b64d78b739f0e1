#include "profile/binary.h"

#include <inttypes.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "host/sysroot.h"
#include "host/untrusted.h"
#include "lib/file.h"
#include "lib/text.h"
#include "profile/proc_folder.h"

#define DELETED " (deleted)"

static Binary *binary_new(FileKind kind, const char *path, int fd)
{
    static atomic_uint_fast64_t last_id;
    Binary binary = {.references = 1,
                     .id = ++last_id,
                     .kind = kind,
                     .path = xstrdup(path),
                     .fd = fd,
                     .folder = -1,
                     .debug_folder = -1};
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
    close_scoped(&binary->folder);
    close_scoped(&binary->debug_folder);
    perf_map_free(binary->perf_map);
    free(binary->path);
    free(binary);
}

/* Opens the handle if it is the mapped file, and closes the handle. On btrfs and overlayfs stat() gives another device
 * than the mapping, and a user can forge a match of the inode number alone. So if a file was found by name and its
 * device differs, it must be world-readable or owned by the process's user. */
static int open_if_same(int found, const MappedFile *file, uid_t user, bool by_name)
{
    SCOPED(close) int handle = found;
    struct stat status;
    if (!untrusted_is_file(handle, &status) || status.st_ino != file->inode)
        return -1;
    bool safe = !by_name || status.st_dev == file->device || (status.st_mode & S_IROTH) || status.st_uid == user;
    return safe ? untrusted_open(handle) : -1;
}

/* Tries four paths to the file. map_files needs CAP_SYS_ADMIN, the two by name need a file that was not deleted, and
 * all but the last need a live process. */
static Binary *open_mapped(pid_t pid, const MappedFile *file, const char *path)
{
    SCOPED(close) int proc = proc_folder_open(pid);
    SCOPED(close) int root = proc_folder_follow(proc, "root");
    struct stat process;
    if (root < 0 || fstat(proc, &process) < 0)
        process = (struct stat){.st_uid = -1, .st_gid = -1};
    SCOPED(free) char *entry = xasprintf("map_files/%" PRIx64 "-%" PRIx64, file->start, file->end);
    int fd = open_if_same(proc_folder_follow(proc, entry), file, process.st_uid, /* by_name */ false);
    if (fd < 0)
        fd = open_if_same(untrusted_find(root, file->path), file, process.st_uid, /* by_name */ true);
    if (fd < 0)
        fd = open_if_same(proc_folder_follow(proc, "exe"), file, process.st_uid, /* by_name */ false);
    if (fd < 0) {
        SCOPED(free) char *top = sysroot_is_host() ? sysroot_path("/") : xstrdup("/");
        SCOPED(close) int host_root = open(top, O_PATH | O_CLOEXEC);
        fd = open_if_same(untrusted_find(host_root, file->path), file, process.st_uid, /* by_name */ true);
    }
    Binary *binary = binary_new(FILE_ELF, path, fd);
    SCOPED(free) char *folder = xstrndup(path, basename(path) - path);
    binary->folder = untrusted_find(root, folder);
    binary->debug_folder = untrusted_find(root, DEBUG_FOLDER);
    binary->user = process.st_uid;
    binary->group = process.st_gid;
    return binary;
}

int binary_open(const Binary *binary)
{
    if (binary->kind == FILE_KALLSYMS)
        return open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    if (binary->kind == FILE_PERF_MAP)
        return perf_map_open(binary->perf_map);
    return binary->fd < 0 ? -1 : fcntl(binary->fd, F_DUPFD_CLOEXEC, 0);
}

Binary *binary_for_kernel(void)
{
    return binary_new(FILE_KALLSYMS, "[kernel]", -1);
}

Binary *binary_for_generated_code(pid_t pid)
{
    Binary *binary = binary_new(FILE_PERF_MAP, "[jit]", -1);
    binary->perf_map = perf_map_new(pid);
    return binary;
}

/* Some compilers map a memfd twice, to write and to run it. Others put whole libraries there. Only shared memory has
 * seals, and reading that cannot block. */
static bool is_generated_in_memfd(const Binary *binary)
{
    char magic[SELFMAG] = {0};
    return text_after(binary->path, "/memfd:") && fcntl(binary->fd, F_GET_SEALS) >= 0 &&
           pread(binary->fd, magic, SELFMAG, 0) >= 0 && memcmp(magic, ELFMAG, SELFMAG) != 0;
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
        text_after(file->path, "/memfd:doublemapper") || text_after(file->path, "/anon_hugepage") ||
        text_after(file->path, "/SYSV"))
        return NULL;

    size_t length = strlen(file->path);
    bool deleted = length > strlen(DELETED) && text_equal(file->path + length - strlen(DELETED), DELETED);
    SCOPED(free) char *path = xstrndup(file->path, deleted ? length - strlen(DELETED) : length);
    uint64_t key = file->inode ^ (uint64_t)file->device << 40;
    Binary *binary = map_get(&binaries->by_inode, key);
    if (!binary || !is_current(binary, file, path)) {
        binary_unref(binary);
        binary = open_mapped(pid, file, path);
        map_put(&binaries->by_inode, key, binary);
    }
    return is_generated_in_memfd(binary) ? NULL : binary_ref(binary);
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
