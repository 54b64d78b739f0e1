/* The only way to /sys, /proc and container runtimes' files. --sysroot puts another tree in their place: in a container
 * the host's root, and elsewhere a copy of another machine's, or a test's. */
#pragma once

#include "lib/cpuset.h"
#include "lib/error.h"
#include "lib/strings.h"

/* Call before any thread starts. The text must outlive the process's use of it. */
void sysroot_set(const char *root);
/* Whether it shows the kernel that pmud runs on. */
bool sysroot_is_real(void);
/* Whether it is real, and yet not pmud's own root. Mounts and network interfaces are then those of process 1. */
bool sysroot_is_host(void);
/* Fails if the host's /proc numbers processes otherwise than pmud's system calls do. */
int sysroot_check(Error *error);

/* Each takes an absolute path such as "/sys/devices/system/cpu/cpu%d/online". */
char *sysroot_path(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* NULL, with errno set, if it cannot be read. */
char *sysroot_read(const char *format, ...) __attribute__((format(printf, 1, 2)));
int64_t sysroot_read_number(int64_t fallback, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* These two return 0 or a negative errno. */
int sysroot_read_cpus(CpuSet *ret, const char *format, ...) __attribute__((format(printf, 2, 3)));
int sysroot_list(Strings *names, const char *format, ...) __attribute__((format(printf, 2, 3)));
