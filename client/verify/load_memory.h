/* The memory that the loads run over. Each function returns why it cannot be had, or NULL. Nothing is unmapped. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *start;
    size_t size;
} Region;

/* Of small pages. */
const char *region_map(size_t size, Region *ret);
/* The same, with every page written to. */
const char *region_map_filled(size_t size, Region *ret);
/* Zeros, several times as many as this CPU's caches hold. The size is a power of two. */
const char *region_map_beyond_caches(int cpu, Region *ret);
/* Twice as much as the level 1 cache holds or more, and at most half of level 2. The size is a power of two. */
const char *region_map_within_l2(int cpu, Region *ret);
/* More pages than a TLB holds, and a power of two. With `code` each can be called; without, they are writable zeros. */
const char *region_map_beyond_tlbs(const uint8_t *code, size_t code_size, Region *ret);
/* Two views of the same memory. */
const char *region_map_code(size_t size, Region *ret_writable, Region *ret_executable);
/* A file without a name, which is on the disk. Touching a page reads only that page. */
const char *region_map_file(size_t size, int *ret_fd, Region *ret);
