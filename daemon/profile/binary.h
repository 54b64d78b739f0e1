/* The files that hold symbols. pmud only opens them; pmud-symbols reads them. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/map.h"
#include "profile/perf_map.h"
#include "symbols/protocol.h"

/* Shared between threads, and constant. */
typedef struct {
    atomic_uint references;
    uint64_t id; /* From 1, and never used again. */
    FileKind kind;
    char *path; /* As its process sees it, or a name in brackets. */
    int fd;     /* -1 if it could not be opened. */
    struct stat status;
    PerfMap *perf_map; /* For generated code, in place of a descriptor. Only the thread that names samples uses it. */

    /* For finding its debug information, as the process that was first seen to map it would. The folders are opened at
     * once, since a container's mounts go with its last process. */
    int folder, debug_folder; /* Its own, and DEBUG_FOLDER. Each may be -1. */
    uid_t user;
    gid_t group;
} Binary;

Binary *binary_ref(Binary *binary);
void binary_unref(Binary *binary);
DEFINE_SCOPED(Binary, binary_unref)

/* A new descriptor to read it by, or -1. */
int binary_open(const Binary *binary);

Binary *binary_for_kernel(void);
/* For the code that a process makes as it runs. */
Binary *binary_for_generated_code(pid_t pid);

/* What the kernel says of a mapping. */
typedef struct {
    uint64_t start, end, offset;
    dev_t device;
    ino_t inode;
    const char *path;
} MappedFile;

/* The binaries that have been mapped, so that each is opened once. All zero is empty. */
typedef struct {
    Map by_inode;
    Binary *vdso;
} Binaries;

/* A reference to the mapping's binary, or NULL for generated code. */
Binary *binaries_find(Binaries *binaries, pid_t pid, const MappedFile *file);
/* Closes those that nothing maps, so that their file systems can be unmounted. */
void binaries_sweep(Binaries *binaries);
void binaries_done(Binaries *binaries);
