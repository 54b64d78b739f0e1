/* Another process's memory. It may hold anything, and may change between any two reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REMOTE_PAGE_BYTES 4096
#define REMOTE_PAGES 16

/* Whole pages are read and kept, since a system call costs more than the copy. Set `fd`, and leave the rest zero. */
typedef struct {
    int fd;         /* Of /proc/PID/mem. */
    bool gone;      /* The process has exited, or executed another program. */
    unsigned reads; /* System calls so far. */
    /* Set it while walking through much memory: a miss next to the last one then reads several pages. */
    bool read_ahead;
    uint64_t last_start, last_end; /* Of the last read. */
    uint64_t addresses[REMOTE_PAGES];
    uint8_t pages[REMOTE_PAGES][REMOTE_PAGE_BYTES];
} RemoteMemory;

/* Drops the kept pages, so that later reads see the present. */
void remote_refresh(RemoteMemory *memory);
bool remote_read(RemoteMemory *memory, uint64_t address, void *ret, size_t size);

/* These give 0 for what cannot be read, so a chain of pointers needs only one check, at its end. */
uint64_t remote_word(RemoteMemory *memory, uint64_t address);
int32_t remote_int(RemoteMemory *memory, uint64_t address);
int8_t remote_byte(RemoteMemory *memory, uint64_t address);
