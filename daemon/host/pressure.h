/* Pressure stall information, from /proc/pressure and from a cgroup's *.pressure files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Cumulative. A file may lack either line: cpu has no `full` before Linux 5.13, and irq has no `some`. */
typedef struct {
    uint64_t some_us, full_us;
    bool has_some, has_full;
} PressureTotals;

/* One pread() of an open file. Returns 0, or a negative errno: -ENODEV for a cgroup that is gone or has its pressure
 * switched off, -EOPNOTSUPP for a kernel with PSI off, -EBADMSG for text with neither line. */
int pressure_read(int fd, PressureTotals *ret);
int pressure_parse(const char *text, PressureTotals *ret);
/* NULL if the kernel reports pressure, else the cause and the remedy. */
const char *pressure_why_absent(void);
