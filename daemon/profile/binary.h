/* The files that hold symbols. pmud only opens them; pmud-symbols reads them. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/map.h"
#include "symbols/protocol.h"

/* Shared between threads, and constant. */
typedef struct {
    atomic_uint references;
    uint64_t id; /* From 1, and never used again. */
    FileKind kind;
    char *path; /* As its process sees it, or a name in brackets. */
    int fd;     /* -1 if it could not be opened. For a perf map, the folder in which it may appear. */
    struct stat status;
    pid_t inner_pid; /* Of a perf map: the number that its process has in its own namespace. */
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
