/* Network interfaces. /proc/net/dev lists them, at a cost that grows with their number. Their counts come from sysfs,
 * where reading one costs the same however many there are. */
#pragma once

#include <net/if.h>
#include <stdint.h>

#include "host/kept_file.h"
#include "lib/array.h"

#define INTERFACE_DIRECTORY "/sys/class/net"
#define INTERFACE_FILE_COUNT 5

typedef struct {
    char name[IF_NAMESIZE];
    bool used; /* It has received, sent or dropped something. */
} InterfaceLine;

typedef ARRAY(InterfaceLine) InterfaceLines;

/* Since the interface was made. */
typedef struct {
    uint64_t received_bytes, sent_bytes, dropped_packets;
    bool known;
} InterfaceCounts;

typedef struct {
    char name[IF_NAMESIZE];
    uint64_t instance;
    int fds[INTERFACE_FILE_COUNT]; /* Each is -1 unless it is kept open. */
} Interface;

/* Replaces what the array held. It is empty if the file cannot be read. */
void interfaces_list(KeptFile *file, InterfaceLines *lines);

/* In these, `directory` is INTERFACE_DIRECTORY. */

/* Differs for each interface that has had the name, and is larger for those made later. 0 if there is none. */
uint64_t interface_instance(int directory, const char *name);
/* Whether the kernel made it without a device, as it does lo, bridges, tunnels and veths. */
bool interface_is_virtual(int directory, const char *name);

void interface_init(Interface *interface, const char *name, uint64_t instance);
/* Keeps open the files whose descriptors are at most `max_kept_fd`. False if it has been removed or renamed. */
bool interface_read(Interface *interface, int directory, int max_kept_fd, InterfaceCounts *ret);
void interface_done(Interface *interface);
