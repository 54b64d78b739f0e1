/* Whether the machine is in the kind of trouble that can end in a crash. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int fd;           /* -1 if the file cannot be read. */
    int64_t stall_us; /* Its total at the last reading. */
} PressureFile;

typedef struct {
    PressureFile memory, io;
    int64_t read_ns, high_until_ns; /* Monotonic. */
} PressureWatch;

/* `folder` is /proc/pressure. Without those files, pressure is never high. */
PressureWatch *pressure_watch_new(const char *folder);
void pressure_watch_free(PressureWatch *watch);
/* Reads the files, unless it has just done so. */
bool pressure_watch_is_high(PressureWatch *watch, int64_t now_ns);
