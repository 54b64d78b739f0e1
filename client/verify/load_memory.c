#include "client/verify/load_memory.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "lib/file.h"
#include "lib/text.h"

/* The least allows for a system cache that the kernel does not list, as on many Arm servers. */
#define MIN_BEYOND_CACHES ((size_t)256 << 20)
#define MAX_BEYOND_CACHES ((size_t)2 << 30)
#define CACHE_MULTIPLE 3
#define MAX_CACHE_LEVELS 8
/* Servers have 32 to 64 KiB at level 1, and 256 KiB or more at level 2. */
#define WITHIN_L2 ((size_t)128 << 10)
/* A few real pages are mapped many times over, so the TLBs overflow while the caches do not. */
#define REAL_PAGES 64
#define ALIASES 512

#define NO_MEMORY "there is too little free memory for its load"
#define NO_CODE "its load may not map memory to execute"

const char *region_map(size_t size, Region *ret)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NO_MEMORY;
    madvise(start, size, MADV_NOHUGEPAGE);
    *ret = (Region){start, size};
    return NULL;
}

const char *region_map_filled(size_t size, Region *ret)
{
    const char *why = region_map(size, ret);
    /* Pages that are alike could be merged into one. */
    for (size_t at = 0; !why && at < size; at += sizeof(size_t))
        *(volatile size_t *)(ret->start + at) = at;
    return why;
}

/* The number after the label, in a file that gives it in KiB. 0 if there is none. */
static size_t read_kib(const char *path, const char *label)
{
    SCOPED(free) char *text = NULL;
    const char *found = file_read(AT_FDCWD, path, &text) == 0 ? strstr(text, label) : NULL;
    return found ? strtoull(found + strlen(label), NULL, 10) << 10 : 0;
}

/* 0 if the kernel does not list it. */
static size_t cache_size(int cpu, int index)
{
    SCOPED(free) char *path = xasprintf("/sys/devices/system/cpu/cpu%d/cache/index%d/size", cpu, index);
    return read_kib(path, "");
}

const char *region_map_within_l2(int cpu, Region *ret)
{
    /* Index 1 is the level 1 cache for code. */
    size_t level_1 = cache_size(cpu, 0), level_2 = cache_size(cpu, 2);
    if (level_1 > WITHIN_L2 / 2 || (level_2 > 0 && level_2 < 2 * WITHIN_L2))
        return "this CPU's caches have the wrong sizes for its load";
    return region_map_filled(WITHIN_L2, ret);
}

const char *region_map_beyond_caches(int cpu, Region *ret)
{
    size_t cached = 0, size = MIN_BEYOND_CACHES;
    for (int level = 0; level < MAX_CACHE_LEVELS; level++)
        cached += cache_size(cpu, level);
    while (size < CACHE_MULTIPLE * cached && size < MAX_BEYOND_CACHES)
        size *= 2;
    if (size < CACHE_MULTIPLE * cached)
        return "this CPU's caches are too large for its load";
    const char *why = size > read_kib("/proc/meminfo", "MemAvailable:") / 2 ? NO_MEMORY : region_map(size, ret);
    if (why)
        return why;
    /* Page walks would add misses of their own. */
    madvise(ret->start, size, MADV_HUGEPAGE);
    for (size_t at = 0, page = sysconf(_SC_PAGESIZE); at < size; at += page)
        *(volatile char *)(ret->start + at) = 0;
    return NULL;
}

static int new_memory_file(size_t size)
{
    SCOPED(close) int fd = memfd_create("verify", MFD_CLOEXEC);
    return fd >= 0 && ftruncate(fd, (off_t)size) == 0 ? STEAL_FD(fd) : -1;
}

const char *region_map_beyond_tlbs(const uint8_t *code, size_t code_size, Region *ret)
{
    size_t page = sysconf(_SC_PAGESIZE), real_size = REAL_PAGES * page;
    SCOPED(close) int fd = new_memory_file(real_size);
    Region region;
    if (fd < 0 || region_map(ALIASES * real_size, &region))
        return NO_MEMORY;
    /* Out of order, since some TLBs cover neighbours in physical memory with one entry. */
    for (size_t i = 0; i < REAL_PAGES; i++)
        if (pwrite(fd, code ?: (const uint8_t *)"", MAX(code_size, 1), (off_t)(i * 27 % REAL_PAGES * page)) < 0)
            return NO_MEMORY;
    for (size_t at = 0; at < region.size; at += real_size)
        if (mmap(region.start + at, real_size, PROT_READ | (code ? PROT_EXEC : PROT_WRITE),
                 MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) == MAP_FAILED)
            return code ? NO_CODE : NO_MEMORY;
    for (size_t at = 0; !code && at < region.size; at += page)
        *(volatile char *)(region.start + at) = 0;
    *ret = region;
    return NULL;
}

const char *region_map_code(size_t size, Region *ret_writable, Region *ret_executable)
{
    SCOPED(close) int fd = new_memory_file(size);
    char *writable = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    char *executable = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    if (writable == MAP_FAILED || executable == MAP_FAILED)
        return NO_CODE;
    *ret_writable = (Region){writable, size};
    *ret_executable = (Region){executable, size};
    return NULL;
}

const char *region_map_file(size_t size, int *ret_fd, Region *ret)
{
    static const char no_file[] = "its load cannot write a file in /var/tmp";
    SCOPED(close) int fd = open("/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    SCOPED(free) char *zeros = xcalloc(size, 1);
    if (fd < 0 || write(fd, zeros, size) != (ssize_t)size || fdatasync(fd) < 0)
        return no_file;
    char *start = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return no_file;
    madvise(start, size, MADV_RANDOM);
    *ret_fd = STEAL_FD(fd);
    *ret = (Region){start, size};
    return NULL;
}
