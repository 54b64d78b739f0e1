#include "host/sysroot.h"

#include <linux/magic.h>
#include <stdarg.h>
#include <sys/vfs.h>

#include "host/shortage.h"
#include "lib/file.h"

static const char *sysroot = "";
static bool is_host;

/* The path that the enclosing function's format and arguments name. */
#define FORMATTED_PATH(format)                                                                                         \
    ({                                                                                                                 \
        char relative[PATH_MAX];                                                                                       \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        vsnprintf(relative, sizeof(relative), format, arguments);                                                      \
        va_end(arguments);                                                                                             \
        xasprintf("%s%s", sysroot, relative);                                                                          \
    })

static bool is_mounted(const char *point, long type)
{
    SCOPED(free) char *path = sysroot_path("%s", point);
    struct statfs status;
    return statfs(path, &status) == 0 && status.f_type == type;
}

void sysroot_set(const char *root)
{
    sysroot = root;
    is_host = *root && is_mounted("/proc", PROC_SUPER_MAGIC) && is_mounted("/sys", SYSFS_MAGIC);
}

bool sysroot_is_real(void)
{
    return !*sysroot || is_host;
}

bool sysroot_is_host(void)
{
    return is_host;
}

int sysroot_check(Error *error)
{
    if (!is_host)
        return 0;
    /* The line has a number for each namespace, from that of this /proc down to pmud's. */
    SCOPED(free) char *status = sysroot_read("/proc/self/status"), *line = xasprintf("\nNSpid:\t%d\n", getpid());
    if (status && (strstr(status, line) || !strstr(status, "\nNSpid:")))
        return 0;
    return error_set(error, ERROR_UNMEASURABLE,
                     "%s/proc is of another PID namespace than pmud's; give the container the host's, with "
                     "'hostPID: true' or --pid=host",
                     sysroot);
}

static char *read_or_null(const char *path)
{
    char *text = NULL;
    return shortage_note(file_read(AT_FDCWD, path, &text)) < 0 ? NULL : text;
}

char *sysroot_path(const char *format, ...)
{
    return FORMATTED_PATH(format);
}

char *sysroot_read(const char *format, ...)
{
    SCOPED(free) char *path = FORMATTED_PATH(format);
    return read_or_null(path);
}

int64_t sysroot_read_number(int64_t fallback, const char *format, ...)
{
    SCOPED(free) char *path = FORMATTED_PATH(format);
    SCOPED(free) char *text = read_or_null(path);
    if (!text)
        return fallback;
    char *end;
    int64_t number = strtoll(text, &end, 0);
    return end == text ? fallback : number;
}

int sysroot_read_cpus(CpuSet *ret, const char *format, ...)
{
    SCOPED(free) char *path = FORMATTED_PATH(format);
    SCOPED(free) char *text = read_or_null(path);
    if (!text)
        return -errno;
    return cpuset_parse(text, ret, NULL) < 0 ? -EINVAL : 0;
}

int sysroot_list(Strings *names, const char *format, ...)
{
    SCOPED(free) char *path = FORMATTED_PATH(format);
    return shortage_note(directory_list(path, names));
}
