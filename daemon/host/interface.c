#include "host/interface.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/sysroot.h"
#include "lib/scoped.h"

enum {
    RX_BYTES,
    TX_BYTES,
    RX_DROPPED,
    RX_MISSED,
    TX_DROPPED,
};

static const char *const file_names[INTERFACE_FILE_COUNT] = {
    [RX_BYTES] = "rx_bytes",          [TX_BYTES] = "tx_bytes",     [RX_DROPPED] = "rx_dropped",
    [RX_MISSED] = "rx_missed_errors", [TX_DROPPED] = "tx_dropped",
};

void interfaces_list(KeptFile *file, InterfaceLines *lines)
{
    lines->count = 0;
    const char *text =
        kept_file_read(file, sysroot_is_host() ? "/proc/1/net/dev" : "/proc/net/dev", /* last_key */ NULL);
    while (text && *text) {
        const char *name = text + strspn(text, " "), *end = strchrnul(name, '\n');
        text = *end ? end + 1 : end;
        /* A name cannot have a colon, and the headings have none. */
        size_t length = strcspn(name, ":\n");
        if (name[length] != ':' || length >= IF_NAMESIZE)
            continue;
        const char *counts = name + length + 1;
        InterfaceLine *line = ARRAY_PUSH(*lines, (InterfaceLine){.used = counts + strspn(counts, " 0") < end});
        memcpy(line->name, name, length);
    }
}

uint64_t interface_instance(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ? 0 : status.st_ino;
}

bool interface_is_virtual(int directory, const char *name)
{
    static const char prefix[] = "../../devices/virtual/";
    char start[sizeof(prefix) - 1];
    return readlinkat(directory, name, start, sizeof(start)) == sizeof(start) &&
           memcmp(start, prefix, sizeof(start)) == 0;
}

void interface_init(Interface *interface, const char *name, uint64_t instance)
{
    *interface = (Interface){.instance = instance};
    snprintf(interface->name, sizeof(interface->name), "%s", name);
    for (int file = 0; file < INTERFACE_FILE_COUNT; file++)
        interface->fds[file] = -1;
}

static bool read_count(Interface *interface, int directory, int file, int max_kept_fd, uint64_t *ret)
{
    SCOPED(close) int fd = STEAL_FD(interface->fds[file]);
    if (fd < 0) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/statistics/%s", interface->name, file_names[file]);
        fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    }
    char text[32] = "";
    if (fd < 0 || pread(fd, text, sizeof(text) - 1, 0) <= 0 || !isdigit((unsigned char)*text))
        return false;
    *ret = strtoull(text, NULL, 10);
    if (fd <= max_kept_fd)
        interface->fds[file] = STEAL_FD(fd);
    return true;
}

bool interface_read(Interface *interface, int directory, int max_kept_fd, InterfaceCounts *ret)
{
    uint64_t counts[INTERFACE_FILE_COUNT] = {0};
    bool known = true;
    for (int file = 0; known && file < INTERFACE_FILE_COUNT; file++)
        known = read_count(interface, directory, file, max_kept_fd, &counts[file]);
    /* This comes last, since a file that was opened just now may be of another interface that has taken the name. */
    bool present = interface_instance(directory, interface->name) == interface->instance;
    *ret = (InterfaceCounts){.received_bytes = counts[RX_BYTES],
                             .sent_bytes = counts[TX_BYTES],
                             .dropped_packets = counts[RX_DROPPED] + counts[RX_MISSED] + counts[TX_DROPPED],
                             .known = known && present};
    return present;
}

void interface_done(Interface *interface)
{
    for (int file = 0; file < INTERFACE_FILE_COUNT; file++)
        if (interface->fds[file] >= 0)
            close(STEAL_FD(interface->fds[file]));
}
